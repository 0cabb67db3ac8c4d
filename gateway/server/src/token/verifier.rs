//! Checking a token: its header, its signature, then its claims.
//!
//! `jsonwebtoken` checks the signature. Its `decode` cannot be used, because it refuses the `alg`
//! `Ed25519`, which RFC 9864 puts in the place of `EdDSA`. A refusal's words go to the client and the
//! log, so they repeat nothing of the token.

use std::collections::BTreeSet;
use std::sync::{Arc, Once};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use fangate_gateway_core::{DetailedReason, Identity};
use fangate_wire::Reason;
use serde::Deserialize;
use serde_json::Value;

use super::key::{self, VerifyingKey, install_provider};
use super::key_file::Algorithm;
use super::key_set::{KeySet, TrustedKeys};
use super::own_rules::Signer;
use super::payload::{Claims, LATEST_TIME, bad, wrong_type};
use super::rules::Rules;
use crate::GatewaySettings;
use crate::clock::wall_time;

pub(crate) struct Verifier {
    own_keys: Vec<(VerifyingKey, Rules)>,
    key_sets: Vec<(KeySet, Rules)>,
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
        let mut own_keys = Vec::new();
        for source in &settings.token_keys {
            let rules =
                Rules::new(&source.rules, Signer::Studio, settings).context("token_keys")?;
            own_keys.push((key::read(source).context("token_keys")?, rules));
        }
        let mut key_sets = Vec::new();
        let mut unprefixed_issuers = BTreeSet::new();
        for source in &settings.token_jwks {
            let place = || format!("token_jwks: {}", source.location);
            let rules =
                Rules::new(&source.rules, Signer::Provider, settings).with_context(place)?;
            if source.rules.user_prefix.is_none() {
                unprefixed_issuers.extend(rules.issuer().map(str::to_owned));
            }
            key_sets.push((KeySet::load(&source.location, settings).with_context(place)?, rules));
        }
        // A `sub` is unique only within its issuer (OpenID Connect Core, section 5.7).
        ensure!(
            unprefixed_issuers.len() <= 1,
            "token_jwks: users of the issuers {unprefixed_issuers:?} could have the same `sub`, and so \
             log in as each other; give all but one of their key sets a `user_prefix`"
        );
        Ok(Self {
            own_keys,
            key_sets,
            leeway_seconds: settings.token_leeway.as_secs(),
            iat_warning: Once::new(),
        })
    }

    /// Begins to refresh the providers' keys, which goes on until the verifier is dropped.
    pub(crate) fn start(&mut self) -> std::io::Result<()> {
        self.key_sets.iter_mut().try_for_each(|(set, _)| set.start())
    }

    /// The keys of each provider, as they change.
    pub(crate) fn provider_keys(&self) -> Vec<Arc<TrustedKeys>> {
        self.key_sets.iter().map(|(set, _)| set.trusted.clone()).collect()
    }

    /// Returns `up`, or what is wrong with a provider, or `None` if there is no provider.
    pub(crate) fn provider_health(&self) -> Option<String> {
        let problem = self.key_sets.iter().find_map(|(set, _)| set.trusted.problem());
        (!self.key_sets.is_empty()).then(|| problem.unwrap_or("up".into()))
    }

    pub(crate) fn verify(&self, token: &str) -> Result<Identity, DetailedReason> {
        let (signed, signature) = token.rsplit_once('.').ok_or_else(not_a_jwt)?;
        let (header, payload) = signed.split_once('.').ok_or_else(not_a_jwt)?;
        let header: Header = serde_json::from_slice(&decode(header)?).map_err(|_| not_a_jwt())?;
        if !header.is_understood() {
            return Err(bad("the token's `crit` or `b64` asks for an extension of JWS"));
        }
        let candidates = self.check_signature(&header, signed, signature)?;
        let payload: Value = serde_json::from_slice(&decode(payload)?).map_err(|_| not_a_jwt())?;
        let claims = read_claims(&candidates, &payload)?;
        self.check_times(&payload, wall_time().as_secs())?;
        Ok(claims.into_identity())
    }

    /// Returns the rules of every key that has signed the token. There can be several, since a
    /// provider signs for all its customers with the same keys. A key is tried if it has the
    /// token's algorithm, unless both name a `kid` and they differ.
    fn check_signature(
        &self,
        header: &Header,
        signed: &str,
        signature: &str,
    ) -> Result<Vec<&Rules>, DetailedReason> {
        let algorithm: Algorithm = header
            .alg
            .parse()
            .map_err(|()| bad("the token is not a signed JWT whose `alg` is HS256, EdDSA, Ed25519, ES256 or RS256"))?;
        let sets: Vec<_> =
            self.key_sets.iter().map(|(set, rules)| (set.trusted.keys(), rules)).collect();
        let provided = sets.iter().flat_map(|(keys, rules)| keys.iter().map(|key| (key, *rules)));
        let all = self.own_keys.iter().map(|(key, rules)| (key, rules)).chain(provided);
        let tried = all.filter(|(key, _)| {
            key.algorithm == algorithm
                && (key.kid.is_none() || header.kid.is_none() || key.kid == header.kid)
        });
        let mut refusal = bad("no key has the token's `alg` and `kid`");
        let mut is_kid_known = false;
        let mut signers = Vec::new();
        for (VerifyingKey { key, kid, .. }, rules) in tried {
            is_kid_known |= *kid == header.kid;
            match jsonwebtoken::crypto::verify(signature, signed.as_bytes(), key, algorithm.0) {
                Ok(true) => signers.push(rules),
                Ok(false) => refusal = bad("the token's signature is wrong"),
                Err(_) => return Err(not_a_jwt()),
            }
        }
        if !signers.is_empty() {
            return Ok(signers);
        }
        // Without a `kid`, only a set that has no keys at the moment can explain the failure.
        let may_be_new = match header.kid {
            Some(_) => !is_kid_known && !sets.is_empty(),
            None => sets.iter().any(|(keys, _)| keys.is_empty()),
        };
        if may_be_new && algorithm != Algorithm::HS256 {
            self.key_sets.iter().for_each(|(set, _)| set.refresh_soon());
            // Clients retry after this kind of refusal, and by then the key may have been fetched.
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
}

/// Reads the token by the first of these rules that it meets.
fn read_claims(candidates: &[&Rules], payload: &Value) -> Result<Claims, DetailedReason> {
    let mut refusal = bad("the token's `iss` is not the issuer of the key that signed it");
    for rules in candidates.iter().filter(|rules| rules.is_of_issuer(payload)) {
        match rules.read(payload) {
            Ok(claims) => return Ok(claims),
            Err(reason) => refusal = reason,
        }
    }
    Err(refusal)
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

fn not_a_jwt() -> DetailedReason {
    bad("the token is not a signed JWT")
}
