//! Reading a key that verifies tokens, and refusing one that could verify none.

use anyhow::{Context, ensure};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ED25519, ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256, RsaParameters,
};
use fangate_config::read_text;
use jsonwebtoken::{Algorithm, DecodingKey};

use crate::TokenKeyFile;
use crate::keys::read_secret;

pub(super) struct VerifyingKey {
    pub algorithm: crate::Algorithm,
    pub kid: Option<String>,
    pub key: DecodingKey,
}

pub(super) fn read(source: &TokenKeyFile) -> anyhow::Result<DecodingKey> {
    type Parse = fn(&[u8]) -> jsonwebtoken::errors::Result<DecodingKey>;
    type Check = fn(&[u8]) -> anyhow::Result<()>;
    let (parse, check): (Parse, Check) = match source.algorithm.0 {
        Algorithm::EdDSA => (DecodingKey::from_ed_pem, check_ed25519),
        Algorithm::ES256 => (DecodingKey::from_ec_pem, check_p256),
        Algorithm::RS256 => (DecodingKey::from_rsa_pem, check_rsa),
        _ => return Ok(DecodingKey::from_secret(read_secret(&source.file)?.as_bytes())?),
    };
    let pem = read_text(&source.file)?;
    let failure =
        || format!("{} is not a PEM public key for {}", source.file.display(), source.algorithm);
    // The parser's error could quote a private key.
    let key = parse(pem.as_bytes()).ok().filter(|_| !pem.contains("PRIVATE KEY"));
    let key = key.with_context(failure)?;
    check(key.try_get_as_bytes()?).with_context(failure)?;
    Ok(key)
}

fn check_ed25519(key: &[u8]) -> anyhow::Result<()> {
    ensure!(ParsedPublicKey::new(&ED25519, key).is_ok(), "its curve must be Ed25519");
    Ok(())
}

fn check_p256(point: &[u8]) -> anyhow::Result<()> {
    ensure!(
        ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).is_ok(),
        "its curve must be P-256, which OpenSSL calls prime256v1, and not P-384, P-521 or secp256k1"
    );
    Ok(())
}

fn check_rsa(key: &[u8]) -> anyhow::Result<()> {
    let bits =
        RsaParameters::public_modulus_len(key).ok().context("its RSA numbers are invalid")?;
    let least = RSA_PKCS1_2048_8192_SHA256.min_modulus_len();
    let most = RSA_PKCS1_2048_8192_SHA256.max_modulus_len();
    ensure!((least..=most).contains(&bits), "it has {bits} bits, and needs {least} to {most}");
    Ok(())
}
