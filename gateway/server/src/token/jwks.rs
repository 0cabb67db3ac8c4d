//! An identity provider's keys (RFC 7517). A thread for each set keeps it fresh, so no login waits for
//! the provider, and an answer without a usable key changes nothing.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use fangate_config::{Toml, Value, read_text, text_of};
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::Jwk;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::{Host, Url};

use super::key::VerifyingKey;
use crate::{GatewaySettings, state};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: u64 = 1 << 20;
/// A token without a `kid` is tried with each.
const MAX_KEYS: usize = 64;
/// Tokens can cause no more fetches than one in this time, and a failed one is repeated after it.
const LEAST_GAP: Duration = Duration::from_secs(5);

/// Where a key set is.
#[derive(Debug, Clone)]
pub enum JwksSource {
    /// On this host.
    File(PathBuf),
    /// At the provider.
    Url(Url),
}

impl Value for JwksSource {
    const PLACEHOLDER: &'static str = "FILE|URL";

    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        let text = text_of(value)?;
        if !text.contains("://") {
            return PathBuf::read(value, base).map(Self::File);
        }
        let url = Url::parse(&text).map_err(|error| error.to_string())?;
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        match url.scheme() {
            "https" => Ok(Self::Url(url)),
            "http" if is_loopback => Ok(Self::Url(url)),
            _ => Err("expected a path or an https URL, since whoever can change the keys can log in as anybody".into()),
        }
    }

    fn show(&self) -> Toml {
        self.to_string().into()
    }
}

/// A URL's password and query may be secrets.
impl fmt::Display for JwksSource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(out),
            Self::Url(url) => write!(out, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

struct Known {
    keys: Arc<[VerifyingKey]>,
    /// Present exactly unless the last attempt succeeded.
    problem: Option<String>,
}

pub(super) struct KeySet {
    known: Arc<RwLock<Known>>,
    /// Its thread ends when this is dropped.
    wake: Sender<()>,
    /// Present until it is started.
    refresher: Option<Refresher>,
}

struct Refresher {
    source: JwksSource,
    /// Both are present exactly for a URL.
    agent: Option<Agent>,
    copy: Option<PathBuf>,
    period: Duration,
    known: Arc<RwLock<Known>>,
    woken: Receiver<()>,
}

impl KeySet {
    /// Reads a file, or the kept copy of what a URL last gave.
    pub fn load(source: &JwksSource, settings: &GatewaySettings) -> Result<Self> {
        let (keys, agent, copy) = match source {
            JwksSource::File(path) => (parse(read_text(path)?.as_bytes())?, None, None),
            JwksSource::Url(url) => {
                let folder = settings.state_folder.as_ref();
                let folder = folder
                    .context("a URL needs `state_folder`, where its keys outlast an outage")?;
                let name = hex::encode(&digest(&SHA256, url.as_str().as_bytes()).as_ref()[..16]);
                let copy = folder.join(format!("jwks-{name}.json"));
                let keys = state::read(&copy)?.and_then(|bytes| parse(&bytes).ok());
                (keys.unwrap_or_default(), Some(agent(url, settings)?), Some(copy))
            }
        };
        let problem = agent.as_ref().map(|_| format!("{source} has not answered yet"));
        let known = Arc::new(RwLock::new(Known { keys: keys.into(), problem }));
        let (wake, woken) = bounded(1);
        let period = settings.token_jwks_refresh;
        let refresher =
            Refresher { source: source.clone(), agent, copy, period, known: known.clone(), woken };
        Ok(Self { known, wake, refresher: Some(refresher) })
    }

    pub fn start(&mut self) -> std::io::Result<()> {
        let refresher = self.refresher.take().expect("it starts once");
        std::thread::Builder::new().name("jwks".into()).spawn(|| refresher.run()).map(drop)
    }

    pub fn keys(&self) -> Arc<[VerifyingKey]> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).keys.clone()
    }

    pub fn problem(&self) -> Option<String> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).problem.clone()
    }

    pub fn refresh_soon(&self) {
        let _ = self.wake.try_send(());
    }
}

impl Refresher {
    fn run(self) {
        let gap = LEAST_GAP.min(self.period);
        loop {
            let outcome = self
                .refresh()
                .with_context(|| format!("cannot refresh the keys of {}", self.source));
            let problem = outcome.err().map(|error| format!("{error:#}"));
            let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
            let is_new = std::mem::replace(&mut known.problem, problem.clone()) != problem;
            drop(known);
            if let Some(problem) = problem.as_ref().filter(|_| is_new) {
                tracing::warn!(?problem, "logins go on with the keys that are known");
            }
            std::thread::sleep(gap);
            let rest = if problem.is_some() { Duration::ZERO } else { self.period - gap };
            if self.woken.recv_timeout(rest) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }

    fn refresh(&self) -> Result<()> {
        let bytes = match (&self.source, &self.agent) {
            (JwksSource::Url(url), Some(agent)) => agent
                .get(url.as_str())
                .call()?
                .body_mut()
                .with_config()
                .limit(MAX_BYTES)
                .read_to_vec()?,
            (JwksSource::File(path), _) => read_text(path)?.into_bytes(),
            (JwksSource::Url(_), None) => unreachable!("a URL has an agent"),
        };
        let keys = parse(&bytes)?.into();
        self.known.write().unwrap_or_else(PoisonError::into_inner).keys = keys;
        match &self.copy {
            Some(copy) if state::read(copy)?.as_ref() != Some(&bytes) => {
                state::replace(copy, &bytes)
            }
            _ => Ok(()),
        }
    }
}

fn agent(url: &Url, settings: &GatewaySettings) -> Result<Agent> {
    let roots: Vec<_> = match &settings.token_jwks_ca {
        Some(path) => {
            CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).flatten().collect()
        }
        None => rustls_native_certs::load_native_certs().certs,
    };
    let is_secure = url.scheme() == "https";
    ensure!(
        !is_secure || !roots.is_empty(),
        "there is no certificate to trust; install the system's, or set `token_jwks_ca`"
    );
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .root_certs(RootCerts::Specific(Arc::new(roots.collect())));
    let config =
        Agent::config_builder().tls_config(tls.build()).timeout_global(Some(FETCH_TIMEOUT));
    // Neither a redirect nor a proxy may turn it into cleartext beyond this host.
    let config =
        if is_secure { config.https_only(true) } else { config.max_redirects(0).proxy(None) };
    Ok(config.build().into())
}

/// Keys for encryption or other algorithms are passed over, and so are shared secrets.
fn parse(bytes: &[u8]) -> Result<Vec<VerifyingKey>> {
    let set: serde_json::Value = serde_json::from_slice(bytes).context("it is no JSON")?;
    let listed = set["keys"]
        .as_array()
        .context("it has no list `keys`; a key set's URL is the provider's `jwks_uri`")?;
    let keys: Vec<_> = listed.iter().filter_map(read_key).collect();
    ensure!(!keys.is_empty(), "it has no signing key for RS256, ES256 or EdDSA");
    ensure!(keys.len() <= MAX_KEYS, "it has over {MAX_KEYS} keys");
    Ok(keys)
}

fn read_key(jwk: &serde_json::Value) -> Option<VerifyingKey> {
    let name = match (jwk["kty"].as_str()?, jwk["crv"].as_str()) {
        ("RSA", _) => "RS256",
        ("EC", Some("P-256")) => "ES256",
        ("OKP", Some("Ed25519")) => "EdDSA",
        _ => return None,
    };
    let algorithm = name.parse().ok()?;
    let is_for_signing = jwk["use"].as_str().is_none_or(|usage| usage == "sig");
    if !is_for_signing || jwk["alg"].as_str().is_some_and(|stated| stated.parse() != Ok(algorithm))
    {
        return None;
    }
    let mut numbers = jwk.as_object()?.clone();
    numbers.retain(|member, _| ["kty", "crv", "n", "e", "x", "y"].contains(&member.as_str()));
    let key = DecodingKey::from_jwk(&serde_json::from_value::<Jwk>(numbers.into()).ok()?).ok()?;
    Some(VerifyingKey { algorithm, kid: jwk["kid"].as_str().map(str::to_owned), key })
}
