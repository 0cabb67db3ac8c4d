//! Tokens: checking those of the studio's login service, and minting some for tests.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use fangate_config::read_text;
use fangate_gateway_core::{Identity, Refusal, RoutePlan};
use fangate_wire::Reason;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};

use crate::clock::wall_time;
use crate::keys::read_secret;
use crate::{GatewaySettings, TokenKeyFile};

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
        let plan = |(name, address): (String, String)| RoutePlan {
            name: name.into(),
            address: address.into(),
            last_up: None,
        };
        Identity {
            user: self.sub.into(),
            login_time_ms: wall_time().as_millis() as u64,
            routes: self.routes.into_iter().map(plan).collect(),
            channels: self.channels.unwrap_or_default(),
            data: self.data.map(|data| data.to_string()).unwrap_or_default().into(),
        }
    }
}

/// A program that embeds the gateway may have installed a provider already, which is as good.
fn install_provider() {
    let _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
}

struct VerifyingKey {
    kid: Option<String>,
    key: DecodingKey,
    validation: Validation,
}

pub(crate) struct Verifier(Vec<VerifyingKey>);

impl Verifier {
    pub(crate) fn new(settings: &GatewaySettings) -> anyhow::Result<Self> {
        install_provider();
        let keys = settings.token_keys.iter().map(|source| {
            let mut validation = Validation::new(source.algorithm.0);
            validation.set_audience(&[&settings.audience]);
            validation.set_required_spec_claims(&["exp", "aud", "sub"]);
            (validation.validate_nbf, validation.leeway) = (true, settings.token_leeway.as_secs());
            Ok(VerifyingKey { kid: source.kid.clone(), key: decoding_key(source)?, validation })
        });
        keys.collect::<anyhow::Result<_>>().map(Self)
    }

    /// A key is tried if it has the token's algorithm, unless both name a `kid` and they differ.
    pub(crate) fn verify(&self, token: &str) -> Result<Identity, Refusal> {
        let bad = |detail| Refusal::new(Reason::BAD_TOKEN, detail);
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| bad("the token is not a signed JWT"))?;
        let candidates = self.0.iter().filter(|key| {
            key.validation.algorithms == [header.alg]
                && (key.kid.is_none() || header.kid.is_none() || key.kid == header.kid)
        });
        let mut refusal = bad("no key has the token's `alg` and `kid`");
        for VerifyingKey { key, validation, .. } in candidates {
            match jsonwebtoken::decode::<Claims>(token, key, validation)
                .map_err(|error| error.into_kind())
            {
                Ok(verified) => return Ok(verified.claims.into_identity()),
                Err(ErrorKind::InvalidSignature) => refusal = bad("the token's signature is wrong"),
                Err(other) => return Err(explain(&other)),
            }
        }
        Err(refusal)
    }
}

/// The words go to the client and the log, so they repeat nothing of the token.
fn explain(error: &ErrorKind) -> Refusal {
    let bad = |detail: &str| Refusal::new(Reason::BAD_TOKEN, detail);
    match error {
        ErrorKind::ExpiredSignature => {
            Refusal::new(Reason::TOKEN_EXPIRED, "the token's `exp` has passed")
        }
        ErrorKind::ImmatureSignature => {
            Refusal::new(Reason::TOKEN_EXPIRED, "the token's `nbf` is still to come")
        }
        ErrorKind::InvalidAudience => bad("the token's `aud` is not this gateway's audience"),
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            bad(&format!("the token's `{name}` is missing or of the wrong type"))
        }
        ErrorKind::Json(_) => bad(
            "the token needs a string `sub` and an object of strings `routes`; `channels`, if present, is an array of strings",
        ),
        _ => bad("the token is not a signed JWT"),
    }
}

fn decoding_key(source: &TokenKeyFile) -> anyhow::Result<DecodingKey> {
    let pem = || read_text(&source.file).map(String::into_bytes);
    match source.algorithm.0 {
        Algorithm::EdDSA => DecodingKey::from_ed_pem(&pem()?),
        Algorithm::ES256 => DecodingKey::from_ec_pem(&pem()?),
        Algorithm::RS256 => DecodingKey::from_rsa_pem(&pem()?),
        _ => DecodingKey::from_secret(read_secret(&source.file)?.as_bytes()),
    }
    .ok()
    .filter(|_| source.algorithm.0 == Algorithm::HS256 || pem().is_ok_and(|pem| !is_private(&pem)))
    .with_context(|| {
        format!("{} is not a PEM public key for {}", source.file.display(), source.algorithm)
    })
}

fn is_private(pem: &[u8]) -> bool {
    String::from_utf8_lossy(pem).contains("PRIVATE KEY")
}

/// Signs tokens that a gateway accepts, for tests and load tests.
#[derive(Clone)]
pub struct Minter {
    header: Header,
    key: EncodingKey,
    audience: String,
}

impl Minter {
    /// Signs with the gateway's first HS256 secret.
    pub fn new(settings: &GatewaySettings) -> anyhow::Result<Self> {
        let source = settings.token_keys.iter().find(|key| key.algorithm.0 == Algorithm::HS256);
        let source = source
            .context("`token_keys` has no HS256 secret; give a private key with --signing-key")?;
        Ok(Self::with(
            settings,
            source,
            EncodingKey::from_secret(read_secret(&source.file)?.as_bytes())?,
        ))
    }

    /// Signs with a PEM private key whose public key is among the gateway's.
    pub fn with_private_key(settings: &GatewaySettings, file: &Path) -> anyhow::Result<Self> {
        let (pem, verifier) = (read_text(file)?.into_bytes(), Verifier::new(settings)?);
        let mut minters = settings.token_keys.iter().filter_map(|source| {
            let key = match source.algorithm.0 {
                Algorithm::EdDSA => EncodingKey::from_ed_pem(&pem),
                Algorithm::ES256 => EncodingKey::from_ec_pem(&pem),
                Algorithm::RS256 => EncodingKey::from_rsa_pem(&pem),
                _ => return None,
            };
            Some(Self::with(settings, source, key.ok()?))
        });
        let trial = |minter: &Self| minter.mint(&Claims::new("trial", []), Duration::from_secs(60));
        minters
            .find(|minter| trial(minter).is_ok_and(|token| verifier.verify(&token).is_ok()))
            .ok_or_else(|| {
                anyhow!("{} is not the PEM private key of any of `token_keys`", file.display())
            })
    }

    fn with(settings: &GatewaySettings, source: &TokenKeyFile, key: EncodingKey) -> Self {
        install_provider();
        let mut header = Header::new(source.algorithm.0);
        header.kid.clone_from(&source.kid);
        Self { header, key, audience: settings.audience.clone() }
    }

    /// A token that expires after `lifetime`.
    pub fn mint(&self, claims: &Claims, lifetime: Duration) -> anyhow::Result<String> {
        let mut claims = serde_json::to_value(claims)?;
        claims["aud"] = self.audience.clone().into();
        claims["exp"] =
            jsonwebtoken::get_current_timestamp().saturating_add(lifetime.as_secs()).into();
        Ok(jsonwebtoken::encode(&self.header, &claims, &self.key)?)
    }
}
