//! Reading a key that verifies tokens, and refusing one that could verify none.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ED25519, ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256, RsaParameters,
};
use fangate_config::read_text;
use jsonwebtoken::DecodingKey;

use super::key_file::{Algorithm, TokenKeyFile, read_secret};

pub(super) struct VerifyingKey {
    pub algorithm: Algorithm,
    pub kid: Option<String>,
    pub key: DecodingKey,
}

/// A program that embeds the gateway may have installed a provider already, which is as good.
pub(super) fn install_provider() {
    let _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
}

pub(super) fn read(source: &TokenKeyFile) -> Result<VerifyingKey> {
    let TokenKeyFile { file, algorithm, kid, .. } = source;
    let key = if *algorithm == Algorithm::HS256 {
        DecodingKey::from_secret(read_secret(file)?.as_bytes())?
    } else {
        from_pem(*algorithm, &read_text(file)?).with_context(|| {
            format!("{} is not a PEM public key for {algorithm}", file.display())
        })?
    };
    Ok(VerifyingKey { algorithm: *algorithm, kid: kid.clone(), key })
}

/// Reads a public key or a certificate.
pub(super) fn from_pem(algorithm: Algorithm, pem: &str) -> Result<DecodingKey> {
    type Parse = fn(&[u8]) -> jsonwebtoken::errors::Result<DecodingKey>;
    type Check = fn(&[u8]) -> Result<DecodingKey>;
    let (parse, check): (Parse, Check) = match algorithm {
        Algorithm::EDDSA => (DecodingKey::from_ed_pem, from_ed25519),
        Algorithm::ES256 => (DecodingKey::from_ec_pem, from_p256_point),
        _ => (DecodingKey::from_rsa_pem, from_rsa_der),
    };
    ensure!(!pem.contains("PRIVATE KEY"), "it is a private key");
    // The parser's error could quote a secret.
    let key = parse(pem.as_bytes()).ok().context("it is damaged, or of another kind")?;
    check(key.try_get_as_bytes()?)
}

pub(super) fn from_ed25519(key: &[u8]) -> Result<DecodingKey> {
    ensure!(ParsedPublicKey::new(&ED25519, key).is_ok(), "its curve must be Ed25519");
    Ok(DecodingKey::from_ed_der(key))
}

pub(super) fn from_p256_point(point: &[u8]) -> Result<DecodingKey> {
    ensure!(
        ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).is_ok(),
        "its curve must be P-256, which OpenSSL calls prime256v1, and not P-384, P-521 or secp256k1"
    );
    Ok(DecodingKey::from_ec_der(point))
}

fn from_rsa_der(key: &[u8]) -> Result<DecodingKey> {
    let bits =
        RsaParameters::public_modulus_len(key).ok().context("its RSA numbers are invalid")?;
    check_rsa_size(bits)?;
    Ok(DecodingKey::from_rsa_der(key))
}

/// Both numbers are big-endian, without leading zeros.
pub(super) fn from_rsa_numbers(modulus: &[u8], exponent: &[u8]) -> Result<DecodingKey> {
    let is_odd = |number: &[u8]| number.last().is_some_and(|byte| byte % 2 == 1);
    ensure!(is_odd(modulus) && is_odd(exponent) && exponent != [1], "its RSA numbers are invalid");
    check_rsa_size(u32::try_from(8 * modulus.len())? - modulus[0].leading_zeros())?;
    Ok(DecodingKey::from_rsa_raw_components(modulus, exponent))
}

fn check_rsa_size(bits: u32) -> Result<()> {
    let least = RSA_PKCS1_2048_8192_SHA256.min_modulus_len();
    let most = RSA_PKCS1_2048_8192_SHA256.max_modulus_len();
    // The verifier counts a modulus in whole bytes.
    let counted = bits.next_multiple_of(8);
    ensure!((least..=most).contains(&counted), "it has {bits} bits, and needs {least} to {most}");
    Ok(())
}
