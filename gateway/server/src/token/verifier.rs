//! Checking a token: its header, its signature, then its claims.
//!
//! `jsonwebtoken` checks the signature. Its `decode` cannot be used, because it refuses the `alg`
//! `Ed25519`, which RFC 9864 puts in the place of `EdDSA`. A refusal's words go to the client and the
//! log, so they repeat nothing of the token.

use std::sync::Once;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use fangate_gateway_core::{DetailedReason, Identity};
use fangate_wire::Reason;
use serde::Deserialize;
use serde_json::Value;

use super::jwks::KeySet;
use super::key::{self, VerifyingKey};
use super::layout::{Layout, Signer};
use super::{LATEST_TIME, install_provider};
use crate::clock::wall_time;
use crate::{Algorithm, GatewaySettings};

pub(crate) struct Verifier {
    keys: Vec<VerifyingKey>,
    key_sets: Vec<KeySet>,
    issuer: Option<String>,
    audience: String,
    audience_claim: String,
    layout: Layout,
    leeway_seconds: u64,
    iat_warning: Once,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    /// The extensions that a verifier must understand (RFC 7515).
    crit: Option<Vec<String>>,
    /// False if the payload is not in base64 (RFC 7797).
    b64: Option<bool>,
}

impl Header {
    fn is_understood(&self) -> bool {
        match &self.crit {
            None => self.b64 != Some(false),
            Some(extensions) => *extensions == ["b64"] && self.b64 == Some(true),
        }
    }
}

impl Verifier {
    pub(crate) fn new(settings: &GatewaySettings) -> anyhow::Result<Self> {
        install_provider();
        let mut keys = Vec::new();
        for source in &settings.token_keys {
            let key = key::read(source).context("token_keys")?;
            keys.push(VerifyingKey { algorithm: source.algorithm, kid: source.kid.clone(), key });
        }
        ensure!(
            settings.token_jwks.is_empty() || settings.issuer.is_some(),
            "`token_jwks` needs `issuer`, since a provider may sign for all its customers with the same keys"
        );
        let load = |source| {
            KeySet::load(source, settings).with_context(|| format!("token_jwks: {source}"))
        };
        Ok(Self {
            keys,
            key_sets: settings.token_jwks.iter().map(load).collect::<anyhow::Result<_>>()?,
            issuer: settings.issuer.clone(),
            audience_claim: settings.audience_claim.clone(),
            layout: Layout::new(settings),
            audience: settings.audience.clone(),
            leeway_seconds: settings.token_leeway.as_secs(),
            iat_warning: Once::new(),
        })
    }

    /// Begins to refresh the providers' keys, for as long as it lives.
    pub(crate) fn start(&mut self) -> std::io::Result<()> {
        self.key_sets.iter_mut().try_for_each(KeySet::start)
    }

    /// `up`, or what is wrong with a provider. `None` without one.
    pub(crate) fn provider_health(&self) -> Option<String> {
        let problem = self.key_sets.iter().find_map(KeySet::problem);
        (!self.key_sets.is_empty()).then(|| problem.unwrap_or("up".into()))
    }

    pub(crate) fn verify(&self, token: &str) -> Result<Identity, DetailedReason> {
        let (signed, signature) = token.rsplit_once('.').ok_or_else(not_a_jwt)?;
        let (header, payload) = signed.split_once('.').ok_or_else(not_a_jwt)?;
        let header: Header = serde_json::from_slice(&decode(header)?).map_err(|_| not_a_jwt())?;
        if !header.is_understood() {
            return Err(bad("the token's `crit` or `b64` asks for an extension of JWS"));
        }
        let signer = self.check_signature(&header, signed, signature)?;
        let payload: Value = serde_json::from_slice(&decode(payload)?).map_err(|_| not_a_jwt())?;
        let claims = self.layout.read(&payload, signer).ok_or_else(|| {
            bad("the token needs a string or whole number `sub`, and without `default_routes` an object of \
                 strings `routes`; `channels`, if present, is an array of strings")
        })?;
        self.check_times(&payload, wall_time().as_secs())?;
        self.check_audience(&payload[&self.audience_claim])?;
        if self.issuer.as_ref().is_some_and(|issuer| payload["iss"] != **issuer) {
            return Err(bad("the token's `iss` is not this gateway's issuer"));
        }
        Ok(claims.into_identity())
    }

    /// A key is tried if it has the token's algorithm, unless both name a `kid` and they differ.
    fn check_signature(
        &self,
        header: &Header,
        signed: &str,
        signature: &str,
    ) -> Result<Signer, DetailedReason> {
        let algorithm: Algorithm = header
            .alg
            .parse()
            .map_err(|()| bad("the token is not a signed JWT whose `alg` is HS256, EdDSA, Ed25519, ES256 or RS256"))?;
        let sets: Vec<_> = self.key_sets.iter().map(KeySet::keys).collect();
        let provided = sets.iter().flat_map(|keys| keys.iter()).map(|key| (key, Signer::Provider));
        let all = self.keys.iter().map(|key| (key, Signer::Studio)).chain(provided);
        let candidates = all.filter(|(key, _)| {
            key.algorithm == algorithm
                && (key.kid.is_none() || header.kid.is_none() || key.kid == header.kid)
        });
        let mut refusal = bad("no key has the token's `alg` and `kid`");
        let mut is_kid_known = false;
        for (VerifyingKey { key, kid, .. }, signer) in candidates {
            is_kid_known |= *kid == header.kid;
            match jsonwebtoken::crypto::verify(signature, signed.as_bytes(), key, algorithm.0) {
                Ok(true) => return Ok(signer),
                Ok(false) => refusal = bad("the token's signature is wrong"),
                Err(_) => return Err(not_a_jwt()),
            }
        }
        let may_be_new = !is_kid_known && header.kid.is_some() && header.alg != "HS256";
        if may_be_new && !self.key_sets.is_empty() {
            self.key_sets.iter().for_each(KeySet::refresh_soon);
            // Clients try again for this reason, by when the key may have come.
            refusal = DetailedReason::new(
                Reason::TOKEN_EXPIRED,
                "no key has the token's `alg` and `kid` yet",
            );
        }
        Err(refusal)
    }

    fn check_times(&self, payload: &Value, now: u64) -> Result<(), DetailedReason> {
        let expires = seconds("exp", &payload["exp"])?;
        let begins = if payload["nbf"].is_null() { 0 } else { seconds("nbf", &payload["nbf"])? };
        if expires + self.leeway_seconds < now {
            return Err(DetailedReason::new(Reason::TOKEN_EXPIRED, "the token's `exp` has passed"));
        }
        if begins > now + self.leeway_seconds {
            return Err(DetailedReason::new(
                Reason::TOKEN_EXPIRED,
                "the token's `nbf` is still to come",
            ));
        }
        // Nothing rests on `iat`, so a mistake in it keeps nobody out.
        if payload["iat"].as_f64().is_some_and(|time| time > LATEST_TIME as f64) {
            self.iat_warning.call_once(|| {
                tracing::warn!(
                    "a token's `iat` is in milliseconds or less; it should be in seconds"
                );
            });
        }
        Ok(())
    }

    fn check_audience(&self, claim: &Value) -> Result<(), DetailedReason> {
        let is_ours = match claim {
            Value::String(audience) => *audience == self.audience,
            Value::Array(audiences) if audiences.iter().all(Value::is_string) => {
                audiences.iter().any(|audience| *audience == self.audience)
            }
            _ => return Err(wrong_type(&self.audience_claim)),
        };
        if is_ours { Ok(()) } else { Err(bad("the token's `aud` is not this gateway's audience")) }
    }
}

/// A claim's time, in seconds since 1970.
fn seconds(name: &str, claim: &Value) -> Result<u64, DetailedReason> {
    let time = claim.as_f64().filter(|time| *time >= 0.0).ok_or_else(|| wrong_type(name))?;
    if time > LATEST_TIME as f64 {
        return Err(bad(&format!(
            "the token's `{name}` is in milliseconds or less; it must be in seconds since 1970"
        )));
    }
    Ok(time.round() as u64)
}

fn decode(part: &str) -> Result<Vec<u8>, DetailedReason> {
    BASE64_URL_SAFE_NO_PAD.decode(part).map_err(|_| not_a_jwt())
}

fn bad(detail: &str) -> DetailedReason {
    DetailedReason::new(Reason::BAD_TOKEN, detail)
}

fn not_a_jwt() -> DetailedReason {
    bad("the token is not a signed JWT")
}

fn wrong_type(name: &str) -> DetailedReason {
    bad(&format!("the token's `{name}` is missing or of the wrong type"))
}
