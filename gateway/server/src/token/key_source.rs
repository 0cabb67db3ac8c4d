//! An entry of `token_jwks`, and fetching what it names.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fangate_config::{Toml, Value, read_text, text_of};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::{Host, Url};

use super::own_rules::OwnRules;
use crate::fields::{Fields, table};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: u64 = 1 << 20;

/// An identity provider's key set, and what its tokens must say.
#[derive(Debug, Clone)]
pub struct JwksSource {
    pub(super) location: Location,
    pub(super) rules: OwnRules,
}

impl Value for JwksSource {
    const PLACEHOLDER: &'static str = Location::PLACEHOLDER;

    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        let fields = Fields::new(value, base, &[&["url", "file"], OwnRules::FIELDS].concat())?;
        let location = match (fields.optional("url")?, fields.optional("file")?) {
            (Some(Location::File(_)), None) => return Err("`url`: expected an https URL".into()),
            (Some(location), None) | (None, Some(location)) => location,
            _ => return Err("expected either `url` or `file`".into()),
        };
        Ok(Self { location, rules: OwnRules::read(&fields)? })
    }

    fn show(&self) -> Toml {
        let rules = self.rules.show();
        if rules.is_empty() {
            return self.location.show();
        }
        let name = if matches!(self.location, Location::Url(_)) { "url" } else { "file" };
        table([(name, self.location.show())].into_iter().chain(rules))
    }
}

#[derive(Debug, Clone)]
pub(super) enum Location {
    File(PathBuf),
    Url(Url),
}

impl Value for Location {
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
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(out),
            Self::Url(url) => write!(out, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

/// Reads a [`Location`].
pub(super) enum Fetcher {
    File(PathBuf),
    Url(Url, Agent),
}

impl Fetcher {
    /// `authorities` is a PEM file to trust in place of the system's certificates.
    pub fn new(location: &Location, authorities: Option<&Path>) -> Result<Self> {
        Ok(match location {
            Location::File(path) => Self::File(path.clone()),
            Location::Url(url) => Self::Url(url.clone(), agent(url, authorities)?),
        })
    }

    pub fn fetch(&self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::File(path) => read_text(path)?.into_bytes(),
            Self::Url(url, agent) => {
                let mut response = agent.get(url.as_str()).call()?;
                response.body_mut().with_config().limit(MAX_BYTES).read_to_vec()?
            }
        })
    }
}

fn agent(url: &Url, authorities: Option<&Path>) -> Result<Agent> {
    let roots: Vec<_> = match authorities {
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
