//! What the claims of a token must say. Each key and each key set has rules of its own.

use fangate_gateway_core::DetailedReason;
use serde_json::Value as Json;

use super::claim::{self, RequiredClaims};
use super::layout::Layout;
use super::own_rules::{OwnRules, Signer, or_setting};
use super::payload::{Claims, bad, wrong_type};
use crate::GatewaySettings;

#[derive(Clone)]
enum Issuer {
    Any,
    Required(String),
    /// The setting `issuer` is there for a provider, and the studio's own tokens may have no `iss`.
    IfPresent(String),
}

#[derive(Clone)]
pub(super) struct Rules {
    issuer: Issuer,
    audience: String,
    audience_claim: String,
    required_claims: RequiredClaims,
    user_prefix: String,
    layout: Layout,
}

impl Rules {
    pub fn new(own: &OwnRules, signer: Signer, settings: &GatewaySettings) -> anyhow::Result<Self> {
        let serves_a_provider = settings.token_jwks.iter().any(|set| set.rules.issuer.is_none());
        let issuer = match (&own.issuer, &settings.issuer) {
            (Some(None), _) | (None, None) => Issuer::Any,
            (None, Some(issuer)) if signer == Signer::Studio && serves_a_provider => {
                Issuer::IfPresent(issuer.clone())
            }
            (Some(Some(issuer)), _) | (None, Some(issuer)) => Issuer::Required(issuer.clone()),
        };
        anyhow::ensure!(
            signer == Signer::Studio || !matches!(issuer, Issuer::Any),
            "a key set needs `issuer`, since a provider may sign for all its customers with the same keys"
        );
        let audience = or_setting(&own.audience, &settings.audience);
        anyhow::ensure!(
            !audience.is_empty(),
            "`audience` is empty; name what tokens have as `aud`"
        );
        Ok(Self {
            issuer,
            audience,
            audience_claim: or_setting(&own.audience_claim, &settings.audience_claim),
            required_claims: or_setting(&own.required_claims, &settings.required_claims),
            user_prefix: own.user_prefix.clone().unwrap_or_default(),
            layout: Layout::new(own, signer, settings),
        })
    }

    pub fn issuer(&self) -> Option<&str> {
        match &self.issuer {
            Issuer::Any => None,
            Issuer::Required(issuer) | Issuer::IfPresent(issuer) => Some(issuer),
        }
    }

    pub fn is_of_issuer(&self, payload: &Json) -> bool {
        match &self.issuer {
            Issuer::Any => true,
            Issuer::IfPresent(_) if payload["iss"].is_null() => true,
            Issuer::Required(issuer) | Issuer::IfPresent(issuer) => payload["iss"] == **issuer,
        }
    }

    /// Checks all of a token's claims but its issuer and its times.
    pub fn read(&self, payload: &Json) -> Result<Claims, DetailedReason> {
        let mut claims = self.layout.read(payload).ok_or_else(|| {
            bad("the token needs a string or whole number `sub`, and without `default_routes` an object of \
                 strings `routes`; `channels`, if present, is an array of strings")
        })?;
        self.check_audience(payload)?;
        if let Some(name) = self.required_claims.first_unmet(payload) {
            return Err(bad(&format!(
                "the token's `{name}` is not what `required_claims` asks for"
            )));
        }
        self.check_other_uses(payload)?;
        // An empty `sub` stays empty, and is refused with the other names that are not allowed.
        if !claims.sub.is_empty() {
            claims.sub.insert_str(0, &self.user_prefix);
        }
        Ok(claims)
    }

    fn check_audience(&self, payload: &Json) -> Result<(), DetailedReason> {
        let name = &self.audience_claim;
        let audiences = claim::find(payload, name).and_then(strings);
        if audiences.ok_or_else(|| wrong_type(name))?.contains(&self.audience.as_str()) {
            return Ok(());
        }
        Err(bad(&format!("the token's `{name}` is not this gateway's audience")))
    }

    /// Some providers give the same issuer and audience to tokens that are meant for somebody else.
    /// Those are refused, unless `required_claims` says which of them are welcome.
    fn check_other_uses(&self, payload: &Json) -> Result<(), DetailedReason> {
        // Each tenant of a Firebase project has users of its own.
        let is_of_tenant = claim::find(payload, "/firebase/tenant").is_some();
        // Supabase gives all its tokens this audience, and names a third party's app in `client_id`.
        let is_of_app =
            self.audience == "authenticated" && claim::find(payload, "client_id").is_some();
        // `azp` and `client_id` say who asked for a token, and `aud` still says whom it is for.
        // Keycloak puts its own account console there unasked.
        let is_for_other_api = claim::find(payload, "aud").is_some_and(|claim| {
            strings(claim).is_none_or(|audiences| {
                !audiences.contains(&self.audience.as_str())
                    && audiences.iter().any(|audience| *audience != "account")
            })
        });
        for (is_found, path, what) in [
            (is_of_tenant, "/firebase/tenant", "a Firebase tenant"),
            (is_of_app, "/client_id", "another app"),
            (is_for_other_api, "/aud", "another API"),
        ] {
            if is_found && !self.required_claims.mentions(path) {
                return Err(bad(&format!(
                    "the token's `{path}` names {what}, which `required_claims` does not allow"
                )));
            }
        }
        Ok(())
    }

    /// Makes the claims of a minted token meet these rules.
    pub fn fulfil(&self, payload: &mut Json) {
        self.layout.arrange(payload);
        claim::put(payload, &self.audience_claim, self.audience.clone().into());
        if let Some(issuer) = self.issuer() {
            payload["iss"] = issuer.into();
        }
        self.required_claims.fulfil(payload);
    }
}

/// `None` unless the claim is a string or an array of strings.
fn strings(claim: &Json) -> Option<Vec<&str>> {
    match claim {
        Json::Array(items) => items.iter().map(Json::as_str).collect(),
        single => Some(vec![single.as_str()?]),
    }
}
