//! Signing tokens, for tests and load tests.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use fangate_config::read_text;
use jsonwebtoken::{Algorithm, EncodingKey, Header};

use super::key::install_provider;
use super::key_file::{TokenKeyFile, read_secret};
use super::own_rules::Signer;
use super::payload::{Claims, LATEST_TIME};
use super::rules::Rules;
use super::verifier::Verifier;
use crate::GatewaySettings;
use crate::clock::wall_time;

/// Signs tokens that a gateway accepts, for tests and load tests.
#[derive(Clone)]
pub struct Minter {
    header: Header,
    key: EncodingKey,
    rules: Rules,
}

impl Minter {
    /// Signs with the gateway's first HS256 secret.
    pub fn new(settings: &GatewaySettings) -> anyhow::Result<Self> {
        let source = settings.token_keys.iter().find(|key| key.algorithm.0 == Algorithm::HS256);
        let source = source
            .context("`token_keys` has no HS256 secret; give a private key with --signing-key")?;
        Self::with(
            settings,
            source,
            EncodingKey::from_secret(read_secret(&source.file)?.as_bytes())?,
        )
    }

    /// Signs with a PEM private key whose public key is among the gateway's.
    pub fn with_private_key(settings: &GatewaySettings, file: &Path) -> anyhow::Result<Self> {
        let pem = read_text(file)?.into_bytes();
        let verifier = Verifier::new(settings)?;
        let mut minters = settings.token_keys.iter().filter_map(|source| {
            let key = match source.algorithm.0 {
                Algorithm::EdDSA => EncodingKey::from_ed_pem(&pem),
                Algorithm::ES256 => EncodingKey::from_ec_pem(&pem),
                Algorithm::RS256 => EncodingKey::from_rsa_pem(&pem),
                _ => return None,
            };
            Self::with(settings, source, key.ok()?).ok()
        });
        let trial = |minter: &Self| minter.mint(&Claims::new("trial", []), Duration::from_secs(60));
        minters
            .find(|minter| trial(minter).is_ok_and(|token| verifier.verify(&token).is_ok()))
            .ok_or_else(|| {
                anyhow!("{} is not the PEM private key of any of `token_keys`", file.display())
            })
    }

    fn with(
        settings: &GatewaySettings,
        source: &TokenKeyFile,
        key: EncodingKey,
    ) -> anyhow::Result<Self> {
        install_provider();
        let mut header = Header::new(source.algorithm.0);
        header.kid.clone_from(&source.kid);
        Ok(Self { header, key, rules: Rules::new(&source.rules, Signer::Studio, settings)? })
    }

    /// A token that expires after `lifetime`.
    pub fn mint(&self, claims: &Claims, lifetime: Duration) -> anyhow::Result<String> {
        let mut claims = serde_json::to_value(claims)?;
        self.rules.fulfil(&mut claims);
        let expires = wall_time().as_secs().saturating_add(lifetime.as_secs());
        claims["exp"] = expires.min(LATEST_TIME).into();
        Ok(jsonwebtoken::encode(&self.header, &claims, &self.key)?)
    }
}
