//! The key files that the settings name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use fangate_config::{Toml, Value, read_key, read_text};
use fangate_gateway_core::Keyring;
use fangate_wire::handshake::ResponderKey;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::GatewaySettings;
use crate::fields::{Fields, table};
use crate::token::Verifier;

/// A link key, and the backend names that it is limited to.
#[derive(Debug, Clone)]
pub struct LinkKeyFile {
    /// Where the key is.
    pub file: PathBuf,
    /// Names, or prefixes that end in `*`. Empty for any name.
    pub backends: Vec<String>,
}

impl Value for LinkKeyFile {
    const PLACEHOLDER: &'static str = "PATH";

    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        let fields = Fields::new(value, base, &["file", "backends"])?;
        Ok(Self { file: fields.get("file", "")?, backends: fields.get("backends", "")? })
    }

    fn show(&self) -> Toml {
        table([("file", self.file.show()), ("backends", self.backends.show())])
    }
}

pub(crate) fn load(settings: &GatewaySettings) -> anyhow::Result<(Keyring, Verifier)> {
    let hint = "`fangate init DIR` writes keys and a file for --config";
    ensure!(!settings.secret_keys.is_empty(), "`secret_keys` is not set; {hint}");
    ensure!(
        !settings.token_keys.is_empty() || !settings.token_jwks.is_empty(),
        "`token_keys` is not set; {hint}"
    );
    ensure!(
        settings.backend_listen.is_empty() || !settings.link_keys.is_empty(),
        "`link_keys` is not set, and `backend_listen` needs it; {hint}"
    );
    let mut keyring = Keyring::default();
    keyring.tls = tls_config(settings)?.map(Arc::new);
    for file in &settings.secret_keys {
        let key = ResponderKey::Client(read_key(file).context("secret_keys")?);
        ensure!(
            keyring.add(key, Vec::new()),
            "secret_keys: {} repeats an earlier key",
            file.display()
        );
    }
    for LinkKeyFile { file, backends } in &settings.link_keys {
        let key = ResponderKey::Link(read_key(file).context("link_keys")?);
        ensure!(
            keyring.add(key, backends.clone()),
            "link_keys: {} repeats an earlier key",
            file.display()
        );
    }
    Ok((keyring, Verifier::new(settings)?))
}

fn tls_config(settings: &GatewaySettings) -> anyhow::Result<Option<ServerConfig>> {
    let (certificate, key) = match (&settings.tls_certificate, &settings.tls_key) {
        (Some(certificate), Some(key)) => (certificate, key),
        (None, None) => return Ok(None),
        _ => bail!("`tls_certificate` and `tls_key` must be set together"),
    };
    let chain = CertificateDer::pem_slice_iter(read_text(certificate)?.as_bytes())
        .collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.with_context(|| {
        format!("tls_certificate: {} holds no PEM certificate", certificate.display())
    })?;
    // The parser's error can quote a line of the key.
    let private = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes()).ok();
    let private =
        private.with_context(|| format!("tls_key: {} holds no PEM private key", key.display()))?;
    let mut config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, private)
            .with_context(|| {
                format!("cannot use {} with {}", key.display(), certificate.display())
            })?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    // A game connects once and stays, so resumption would only cost memory.
    config.send_tls13_tickets = 0;
    // The workers seal the records themselves.
    config.enable_secret_extraction = true;
    Ok(Some(config))
}
