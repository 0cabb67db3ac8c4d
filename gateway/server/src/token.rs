//! Tokens: checking those of the studio's login service, and minting some for tests.

mod claim;
mod jwks;
mod key;
mod key_set;
mod key_source;
mod layout;
mod rules;
mod verifier;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use fangate_config::read_text;
use fangate_gateway_core::{DetailedReason, Identity, RoutePlan};
use fangate_wire::Reason;
use jsonwebtoken::{Algorithm, EncodingKey, Header};

pub use self::claim::RequiredClaims;
pub(crate) use self::key_set::TrustedKeys;
pub use self::key_source::JwksSource;
pub use self::layout::DefaultRoute;
pub use self::rules::OwnRules;
use self::rules::{Rules, Signer};
pub(crate) use self::verifier::Verifier;
use crate::clock::wall_time;
use crate::keys::read_secret;
use crate::{GatewaySettings, TokenKeyFile};

/// A larger `exp` or `nbf` is not in seconds: as seconds this is in the year 33658, and as
/// milliseconds in 2001.
const LATEST_TIME: u64 = 999_999_999_999;

/// What a token says about its user.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Claims {
    /// The user.
    pub sub: String,
    /// Where each route leads: `backend` or `backend/instance`.
    pub routes: BTreeMap<String, String>,
    /// Named channels that the client starts in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channels: Option<Vec<String>>,
    /// Anything that the backends should know.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<serde_json::Value>,
}

impl Claims {
    /// Claims with these routes, each a name and an address.
    pub fn new<'a>(user: &str, routes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let routes =
            routes.into_iter().map(|(name, address)| (name.into(), address.into())).collect();
        Self { sub: user.into(), routes, channels: None, data: None }
    }

    fn into_identity(self) -> Identity {
        let plan = |(name, address): (String, String)| RoutePlan::from_token(&name, &address);
        Identity {
            user: self.sub.into(),
            login_time_ms: wall_time().as_millis() as u64,
            routes: self.routes.into_iter().map(plan).collect(),
            channels: self.channels.unwrap_or_default(),
            data: self.data.map(|data| data.to_string()).unwrap_or_default().into(),
        }
    }
}

fn bad(detail: &str) -> DetailedReason {
    DetailedReason::new(Reason::BAD_TOKEN, detail)
}

fn wrong_type(name: &str) -> DetailedReason {
    bad(&format!("the token's `{name}` is missing or of the wrong type"))
}

/// A program that embeds the gateway may have installed a provider already, which is as good.
fn install_provider() {
    let _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
}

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
