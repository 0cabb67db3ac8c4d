//! Reading what an identity provider publishes as its keys: a JSON Web Key Set (RFC 7517), or X.509
//! certificates by their `kid`, as at the URL that Firebase documents.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::DecodingKey;
use serde_json::Value;

use super::key::{self, VerifyingKey};
use super::key_file::Algorithm;

/// The number of keys is limited, because a token without a `kid` is tried with each.
const MAX_KEYS: usize = 64;
const P256_COORDINATE_BYTES: usize = 32;

/// The keys of a well-formed answer, which may be none.
#[derive(Default)]
pub(super) struct Published {
    pub keys: Vec<VerifyingKey>,
    /// Why each signing key that cannot be used was passed over.
    pub unusable: Vec<String>,
}

impl Published {
    fn add(&mut self, kid: Option<&str>, key: Result<(Algorithm, DecodingKey)>) {
        let key = key.and_then(|key| {
            ensure!(self.keys.len() < MAX_KEYS, "the set has over {MAX_KEYS} keys");
            Ok(key)
        });
        match key {
            Ok((algorithm, key)) => {
                self.keys.push(VerifyingKey { algorithm, kid: kid.map(str::to_owned), key });
            }
            Err(error) if self.unusable.len() < MAX_KEYS => {
                self.unusable.push(format!("key {:.64?}: {error:#}", kid.unwrap_or_default()));
            }
            Err(_) => {}
        }
    }

    /// Fails if no token could be verified with these.
    pub fn check_usable(&self) -> Result<()> {
        let causes: String = self.unusable.iter().map(|cause| format!("; {cause}")).collect();
        ensure!(!self.keys.is_empty(), "it has no signing key for RS256, ES256 or EdDSA{causes}");
        Ok(())
    }
}

pub(super) fn parse(bytes: &[u8]) -> Result<Published> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let answer: Value = serde_json::from_slice(bytes).context("it is no JSON")?;
    let mut published = Published::default();
    if let Some(listed) = answer["keys"].as_array() {
        for jwk in listed.iter().filter(|jwk| is_for_signing(jwk)) {
            published.add(jwk["kid"].as_str(), read_jwk(jwk));
        }
    } else if let Some(certificates) = certificates(&answer) {
        for (kid, pem) in certificates {
            published.add(Some(kid), read_pem(pem));
        }
    } else {
        bail!("it has no list `keys`; a key set's URL is the provider's `jwks_uri`");
    }
    Ok(published)
}

/// `None` unless the answer is nothing but certificates by their `kid`.
fn certificates(answer: &Value) -> Option<Vec<(&str, &str)>> {
    let members = answer.as_object().filter(|members| !members.is_empty())?;
    let certificates = members.iter().map(|(kid, pem)| {
        Some((kid.as_str(), pem.as_str().filter(|pem| pem.starts_with("-----BEGIN "))?))
    });
    certificates.collect()
}

fn is_for_signing(jwk: &Value) -> bool {
    let may_verify = |operations: &Vec<Value>| operations.iter().any(|it| it == "verify");
    jwk["use"].as_str().is_none_or(|usage| usage == "sig")
        && jwk["key_ops"].as_array().is_none_or(may_verify)
}

fn read_pem(pem: &str) -> Result<(Algorithm, DecodingKey)> {
    let attempt = |algorithm| Ok((algorithm, key::from_pem(algorithm, pem)?));
    attempt(Algorithm::RS256).or_else(|error: anyhow::Error| {
        attempt(Algorithm::ES256).or_else(|_| attempt(Algorithm::EDDSA)).map_err(|_| error)
    })
}

fn read_jwk(jwk: &Value) -> Result<(Algorithm, DecodingKey)> {
    let (algorithm, key) = match (jwk["kty"].as_str(), jwk["crv"].as_str()) {
        (Some("RSA"), _) => {
            // Some libraries write a zero byte before the modulus (RFC 7518, section 6.3.1.1).
            let modulus = number(jwk, "n")?;
            let exponent = number(jwk, "e")?;
            (Algorithm::RS256, key::from_rsa_numbers(&modulus, &exponent)?)
        }
        (Some("EC"), Some("P-256")) => {
            // This is the uncompressed form of a point in SEC 1.
            let point = [vec![4], coordinate(jwk, "x")?, coordinate(jwk, "y")?].concat();
            (Algorithm::ES256, key::from_p256_point(&point)?)
        }
        (Some("OKP"), Some("Ed25519")) => (Algorithm::EDDSA, key::from_ed25519(&bytes(jwk, "x")?)?),
        _ => bail!("its `kty` and `crv` are none of RSA, EC with P-256, and OKP with Ed25519"),
    };
    if let Some(stated) = jwk["alg"].as_str() {
        ensure!(stated.parse() == Ok(algorithm), "its `alg` is {stated:.16?}, and not {algorithm}");
    }
    Ok((algorithm, key))
}

/// Some providers pad a member, or write it in plain base64.
fn bytes(jwk: &Value, member: &str) -> Result<Vec<u8>> {
    let text = jwk[member].as_str().with_context(|| format!("it has no `{member}`"))?;
    let decoded = BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('='));
    decoded
        .or_else(|_| BASE64_STANDARD.decode(text))
        .with_context(|| format!("its `{member}` is not base64"))
}

/// A big-endian number without leading zeros.
fn number(jwk: &Value, member: &str) -> Result<Vec<u8>> {
    Ok(bytes(jwk, member)?.into_iter().skip_while(|byte| *byte == 0).collect())
}

/// Libraries that write a coordinate as a plain number make it a byte shorter or longer at times.
fn coordinate(jwk: &Value, member: &str) -> Result<Vec<u8>> {
    let digits = number(jwk, member)?;
    Ok([vec![0; P256_COORDINATE_BYTES.saturating_sub(digits.len())], digits].concat())
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    fn parse_one(jwk: Value) -> Published {
        parse(json!({ "keys": [jwk] }).to_string().as_bytes()).unwrap()
    }

    /// A point whose first coordinate starts with a zero byte, as one in 256 does.
    fn point_with_a_short_coordinate() -> Vec<u8> {
        let generate = || EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let mut points = std::iter::repeat_with(|| generate().public_key().as_ref().to_vec());
        points.find(|point| point[1] == 0).unwrap()
    }

    #[test]
    fn coordinates_that_are_short_long_or_in_plain_base64_give_the_same_key() {
        let point = point_with_a_short_coordinate();
        let x = BASE64_STANDARD.encode(&point[2..33]);
        let y = BASE64_STANDARD.encode([&[0], &point[33..]].concat());
        let published = parse_one(json!({ "kty": "EC", "crv": "P-256", "x": x, "y": y }));
        assert_eq!(published.keys[0].key.try_get_as_bytes().unwrap(), point);
    }

    #[test]
    fn a_key_that_could_verify_nothing_is_named_with_the_cause() {
        let short = BASE64_URL_SAFE_NO_PAD.encode([0xff; 128]);
        let long = BASE64_URL_SAFE_NO_PAD.encode([0xff; 256]);
        for (jwk, cause) in [
            (json!({ "kty": "RSA", "n": short, "e": "AQAB" }), "1024 bits"),
            (json!({ "kty": "RSA", "n": long, "e": "AQAB", "alg": "PS256" }), "PS256"),
            (json!({ "kty": "RSA", "e": "AQAB" }), "no `n`"),
            (json!({ "kty": "EC", "crv": "P-384" }), "P-256"),
            (json!({ "kty": "EC", "crv": "P-256", "x": "AQ", "y": "AQ" }), "curve"),
            (json!({ "kty": "oct", "k": "AAAA" }), "`kty`"),
        ] {
            let error = parse_one(jwk).check_usable().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn fuzz_key_sets() {
        bolero::check!().with_type::<(Vec<u8>, Vec<u8>)>().for_each(|(first, second)| {
            let _ = parse(first);
            let [first, second] = [first, second].map(|bytes| BASE64_STANDARD.encode(bytes));
            let pem = format!("-----BEGIN CERTIFICATE-----\n{first}\n-----END CERTIFICATE-----");
            parse(json!({ "one": pem }).to_string().as_bytes()).unwrap();
            parse_one(json!({ "kty": "RSA", "n": first, "e": second }));
            parse_one(json!({ "kty": "EC", "crv": "P-256", "x": first, "y": second }));
            parse_one(json!({ "kty": "OKP", "crv": "Ed25519", "x": first }));
        });
    }
}
