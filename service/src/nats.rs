//! The `nats_*` settings that both servers have.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fangate_cluster::{Error, Nats};
use fangate_config::read_text;

/// Each field is the setting `nats_<field>`. [`nats_settings!`](crate::nats_settings) makes one.
#[expect(missing_docs)]
pub struct NatsSettings<'a> {
    pub url: &'a [String],
    pub cluster: &'a str,
    pub credentials: Option<&'a Path>,
    pub ca: Option<&'a Path>,
    pub certificate: Option<&'a Path>,
    pub key: Option<&'a Path>,
}

/// Picks the [`NatsSettings`] out of a server's settings.
#[macro_export]
macro_rules! nats_settings {
    ($settings:expr) => {
        $crate::NatsSettings {
            url: &$settings.nats_url,
            cluster: &$settings.nats_cluster,
            credentials: $settings.nats_credentials.as_deref(),
            ca: $settings.nats_ca.as_deref(),
            certificate: $settings.nats_certificate.as_deref(),
            key: $settings.nats_key.as_deref(),
        }
    };
}

impl NatsSettings<'_> {
    /// Reads the files. `None` without a URL. No error quotes the URL, which may hold a password.
    pub fn load(&self) -> Result<Option<Nats>> {
        if self.url.is_empty() {
            let files = [self.credentials, self.ca, self.certificate, self.key];
            ensure!(files == [None; 4], "a `nats_*` file is set, but `nats_url` is not");
            return Ok(None);
        }
        let mut nats = Nats::new(self.url).map_err(|error| match error {
            Error::SecretInUrl => anyhow::anyhow!("`nats_url`: {error}, in `nats_credentials`"),
            error => anyhow::anyhow!("`nats_url`: {error}"),
        })?;
        nats = nats.cluster(self.cluster).context("`nats_cluster`")?;
        let blame = |name: &str, path: &Path| format!("`{name}`: {}", path.display());
        if let Some(path) = self.credentials {
            nats = nats.credentials(&read_text(path)?).context(blame("nats_credentials", path))?;
        }
        if let Some(path) = self.ca {
            nats = nats.ca(&read_text(path)?).context(blame("nats_ca", path))?;
        }
        match (self.certificate, self.key) {
            (None, None) => Ok(Some(nats)),
            (Some(chain), Some(key)) => {
                match nats.certificate(&read_text(chain)?, &read_text(key)?) {
                    Err(error @ Error::BadKey) => Err(error).context(blame("nats_key", key)),
                    outcome => outcome.map(Some).context(blame("nats_certificate", chain)),
                }
            }
            _ => bail!("`nats_certificate` and `nats_key` must be set together"),
        }
    }
}
