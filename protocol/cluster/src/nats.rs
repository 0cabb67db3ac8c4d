//! How to reach NATS.

use std::fmt;
use std::sync::Arc;

use async_nats::{ConnectOptions, ServerAddr};

use crate::tls::Tls;

/// What is wrong with a [`Nats`], or why a [`Directory`](crate::Directory) cannot start. No error's
/// message quotes a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no URL, or one is malformed.
    #[error("write one or more URLs as `nats://host:port` or `tls://host:port`")]
    BadUrl,
    /// A URL holds credentials, which logs and process lists would show.
    #[error("a URL may not hold a user, a password or a token; give them as credentials")]
    SecretInUrl,
    /// The cluster's name could not be part of a subject or a bucket's name.
    #[error("use 1 to 32 ASCII letters, digits, `-` or `_`, and start with a letter or a digit")]
    BadCluster,
    /// The credentials have none of the known forms.
    #[error("expected a .creds file, or one line: a user's NKey seed, `user:password` or a token")]
    BadCredentials,
    /// There is no PEM certificate in the text.
    #[error("it holds no PEM certificate")]
    BadCertificate,
    /// The text holds no PEM private key, or the key does not belong to the certificate.
    #[error("it holds no PEM private key that belongs to the certificate")]
    BadKey,
    /// The system could not create the directory's thread.
    #[error("cannot start the thread for NATS: {0}")]
    Thread(std::io::Error),
}

/// The settings for reaching NATS: its servers, the credentials, and the Fangate cluster's name.
#[derive(Clone, PartialEq, Eq)]
pub struct Nats {
    pub(crate) servers: Vec<ServerAddr>,
    pub(crate) cluster: String,
    credentials: Option<Arc<str>>,
    tls: Tls,
}

impl Nats {
    /// Takes the URLs of one NATS cluster's servers, each as `nats://host:port`, or as
    /// `tls://host:port` to require TLS. If one URL has `tls://`, all servers need TLS.
    pub fn new(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let parse = |url: &str| match url.parse::<ServerAddr>() {
            _ if url.contains('@') => Err(Error::SecretInUrl),
            _ if url.contains(['?', '#']) => Err(Error::BadUrl),
            Ok(server) if !server.is_websocket() && !server.host().is_empty() => Ok(server),
            _ => Err(Error::BadUrl),
        };
        let servers: Vec<_> =
            urls.into_iter().map(|url| parse(url.as_ref())).collect::<Result<_, _>>()?;
        if servers.is_empty() {
            return Err(Error::BadUrl);
        }
        Ok(Self { servers, cluster: "fangate".into(), credentials: None, tls: Tls::default() })
    }

    /// Sets the cluster's name, which must equal the gateways' `nats_cluster`. The default is
    /// `fangate`.
    pub fn cluster(mut self, name: &str) -> Result<Self, Error> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
        if !starts_well || name.len() > 32 || !name.bytes().all(is_plain) {
            return Err(Error::BadCluster);
        }
        self.cluster = name.into();
        Ok(self)
    }

    /// Sets the credentials: the text of a `.creds` file, or one line with a user's NKey seed,
    /// `user:password`, or a token.
    pub fn credentials(mut self, text: &str) -> Result<Self, Error> {
        authenticate(text.trim())?;
        self.credentials = Some(text.trim().into());
        Ok(self)
    }

    /// Requires TLS, and trusts these PEM certificates instead of the system's.
    pub fn ca(mut self, pem: &str) -> Result<Self, Error> {
        self.tls.trust(pem)?;
        Ok(self)
    }

    /// Requires TLS, and presents this PEM certificate chain to the servers.
    pub fn certificate(mut self, chain_pem: &str, key_pem: &str) -> Result<Self, Error> {
        self.tls.identify(chain_pem, key_pem)?;
        Ok(self)
    }

    pub(crate) fn options(&self, opening: Opening) -> Result<ConnectOptions, Error> {
        let options = self.credentials.as_deref().map(authenticate).transpose()?;
        let insists = self.tls.is_set() || self.servers.iter().any(ServerAddr::tls_required);
        let options = options.unwrap_or_default().tls_client_config(self.tls.config()?);
        Ok(match opening {
            Opening::Handshake => options.tls_first(),
            Opening::Greeting if insists => options.require_tls(true),
            Opening::Greeting => options.tls_optional(),
        })
    }
}

/// What comes first on a connection.
#[derive(Clone, Copy)]
pub(crate) enum Opening {
    /// The server's `INFO`, in the clear.
    Greeting,
    /// The client's TLS handshake, for a server with `handshake_first`.
    Handshake,
}

fn authenticate(text: &str) -> Result<ConnectOptions, Error> {
    let is_base32 = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
    match text.split_once(':') {
        _ if text.contains("BEGIN NATS USER JWT") => {
            // The parser wants each part to end its line.
            ConnectOptions::with_credentials(&format!("{text}\n")).or(Err(Error::BadCredentials))
        }
        _ if text.is_empty() || text.contains(char::is_control) => Err(Error::BadCredentials),
        Some((user, password)) => {
            Ok(ConnectOptions::with_user_and_password(user.into(), password.into()))
        }
        None if text.starts_with("SU") && text.len() == 58 && text.bytes().all(is_base32) => {
            Ok(ConnectOptions::with_nkey(text.into()))
        }
        None => Ok(ConnectOptions::with_token(text.into())),
    }
}

/// Written by hand to keep the secrets out of logs.
impl fmt::Debug for Nats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let urls: Vec<_> = self.servers.iter().map(ServerAddr::as_url_str).collect();
        let mut fields = f.debug_struct("Nats");
        fields.field("urls", &urls).field("cluster", &self.cluster).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_are_named_and_secrets_are_not() {
        let nats = || Nats::new(["127.0.0.1"]).unwrap();
        for url in ["nats://ann:hunter2@host", "hunter2@host", "bad://ann:hunter2@"] {
            assert!(matches!(Nats::new([url]), Err(Error::SecretInUrl)));
        }
        for url in ["", "http://host", "ws://host", "host?token=1", "nats://host:port"] {
            assert!(matches!(Nats::new([url]), Err(Error::BadUrl)), "{url}");
        }
        for name in ["", "a.b", "*", "_INBOX", "$JS", &"a".repeat(33)] {
            assert!(matches!(nats().cluster(name), Err(Error::BadCluster)), "{name}");
        }
        for text in [" \n", "two\nlines", "-----BEGIN NATS USER JWT-----\nhunter2"] {
            assert!(matches!(nats().credentials(text), Err(Error::BadCredentials)), "{text}");
        }
        assert!(matches!(nats().ca("hunter2"), Err(Error::BadCertificate)));
        assert!(
            !format!("{:?}", nats().credentials("ann:hunter2\r\n").unwrap()).contains("hunter")
        );
    }
}
