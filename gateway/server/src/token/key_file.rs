//! An entry of `token_keys`, and reading the HS256 secret that one may name.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use fangate_config::{Toml, Value, read_text, text_value, warn_once_installed};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::spki::SubjectPublicKeyInfoRef;

use super::own_rules::OwnRules;
use crate::fields::{Fields, table};

/// As long as the hash, which RFC 7518 demands.
const MIN_SECRET_BYTES: usize = 32;
/// What the secrets of `fangate keygen token` start with.
const SECRET_PREFIX: &str = "fangate-token-";

/// A key that verifies tokens.
#[derive(Debug, Clone)]
pub struct TokenKeyFile {
    /// Where the secret or the PEM public key is.
    pub file: PathBuf,
    /// The only algorithm that it is used with.
    pub algorithm: Algorithm,
    /// The `kid` that tokens name it by.
    pub kid: Option<String>,
    /// What its tokens must say, where that differs from the settings.
    pub rules: OwnRules,
}

/// One of the signature algorithms that the gateway accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Algorithm(pub(crate) jsonwebtoken::Algorithm);

impl Algorithm {
    pub(crate) const HS256: Self = Self(jsonwebtoken::Algorithm::HS256);
    pub(crate) const EDDSA: Self = Self(jsonwebtoken::Algorithm::EdDSA);
    pub(crate) const ES256: Self = Self(jsonwebtoken::Algorithm::ES256);
    pub(crate) const RS256: Self = Self(jsonwebtoken::Algorithm::RS256);
}

impl std::str::FromStr for Algorithm {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text {
            "HS256" => Ok(Self::HS256),
            "EdDSA" | "Ed25519" => Ok(Self::EDDSA),
            "ES256" => Ok(Self::ES256),
            "RS256" => Ok(Self::RS256),
            _ => Err(()),
        }
    }
}

impl std::fmt::Display for Algorithm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

text_value!(Algorithm, "ALGORITHM", "HS256, EdDSA, ES256 or RS256");

impl Value for TokenKeyFile {
    const PLACEHOLDER: &'static str = "PATH";

    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        let fields =
            Fields::new(value, base, &[&["file", "algorithm", "kid"], OwnRules::FIELDS].concat())?;
        Ok(Self {
            file: fields.get("file", "")?,
            algorithm: fields.get("algorithm", "HS256")?,
            kid: fields.get("kid", "")?,
            rules: OwnRules::read(&fields)?,
        })
    }

    fn show(&self) -> Toml {
        let key = [
            ("file", self.file.show()),
            ("algorithm", self.algorithm.show()),
            ("kid", self.kid.show()),
        ];
        table(key.into_iter().chain(self.rules.show()))
    }
}

/// An HS256 secret is the file's text without the white space around it.
pub(super) fn read_secret(path: &Path) -> anyhow::Result<String> {
    let secret = read_text(path)?.trim().to_owned();
    let file = path.display();
    // A public key taken as a secret would let anybody who has it sign tokens.
    ensure!(
        !is_public_key(&secret),
        "{file} is not an HS256 secret; for a PEM public key set its `algorithm` to EdDSA, ES256 or RS256"
    );
    let has_other_text = !secret.starts_with(SECRET_PREFIX) || secret.contains(char::is_whitespace);
    // A login service that reads the same file has the same secret, so this is no error.
    if secret.contains(SECRET_PREFIX) && has_other_text {
        warn_once_installed(format!(
            "{file} has a comment, quotes or other text beside its secret, and that counts as part of it"
        ));
    }
    ensure!(
        secret.len() >= MIN_SECRET_BYTES,
        "{file}: an HS256 secret needs at least {MIN_SECRET_BYTES} bytes; `fangate keygen token` makes one"
    );
    Ok(secret)
}

fn is_public_key(text: &str) -> bool {
    // Some providers' consoles show a key or a certificate as PEM without its first and last lines.
    let der = BASE64_STANDARD.decode(text.replace(char::is_whitespace, "")).unwrap_or_default();
    text.contains("-----BEGIN")
        || ["{", "ssh-", "fangate-public-"].iter().any(|start| text.starts_with(start))
        || SubjectPublicKeyInfoRef::from_der(&der).is_ok()
        || Certificate::from_der(&der).is_ok()
}
