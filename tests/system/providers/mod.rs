//! Identity providers' tokens, shaped as each one documents them, against a stand-in on loopback.

mod claims;
mod keys;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use fangate_wire::Reason;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};

use crate::support::operator::PATIENT;
use crate::support::{Client, Gateway, eventually};

enum Key {
    Rsa(RsaKeyPair),
    Curve(EcdsaKeyPair),
}

impl Key {
    fn rsa() -> Self {
        Self::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap())
    }

    fn curve() -> Self {
        Self::Curve(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    fn jwk(&self, kid: &str) -> Value {
        match self {
            Self::Rsa(pair) => {
                let n =
                    BASE64.encode(pair.public_key().modulus().big_endian_without_leading_zero());
                json!({ "kid": kid, "kty": "RSA", "alg": "RS256", "use": "sig", "n": n, "e": "AQAB", "x5t": "a", "x5c": ["b"] })
            }
            Self::Curve(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({ "kid": kid, "kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y), "ext": true, "key_ops": ["verify"] })
            }
        }
    }

    fn sign(&self, kid: &str, mut claims: Value) -> String {
        claims["exp"] = 4_000_000_000_u64.into();
        let alg = if matches!(self, Self::Rsa(_)) { "RS256" } else { "ES256" };
        let parts = [json!({ "alg": alg, "kid": kid, "typ": "JWT" }), claims];
        let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; 256];
        match self {
            Self::Rsa(pair) => pair
                .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
                .unwrap(),
            Self::Curve(pair) => {
                signature =
                    pair.sign(&SystemRandom::new(), signed.as_bytes()).unwrap().as_ref().into()
            }
        }
        format!("{signed}.{}", BASE64.encode(signature))
    }
}

/// Serves a body over TLS, or with `None` takes requests and never answers.
struct Provider {
    body: Arc<Mutex<Option<String>>>,
    /// The gateway's flags that lead to it.
    flags: String,
    request_times: Arc<Mutex<Vec<Instant>>>,
    certificate: tempfile::NamedTempFile,
}

impl Provider {
    fn serving(keys: Value) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let certificate = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&certificate, identity.cert.pem()).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let builder = rustls::ServerConfig::builder_with_provider(provider.into());
        let config = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(
            config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let flags = format!(
            "--token-jwks=https://{}/jwks --token-jwks-ca={} --token-jwks-refresh=100ms",
            listener.local_addr().unwrap(),
            certificate.path().display()
        );
        let body = Arc::new(Mutex::new(Some(json!({ "keys": keys }).to_string())));
        let served = body.clone();
        let request_times = Arc::<Mutex<Vec<Instant>>>::default();
        let noted = request_times.clone();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for socket in listener.incoming() {
                let mut stream = rustls::StreamOwned::new(
                    rustls::ServerConnection::new(config.clone()).unwrap(),
                    socket.unwrap(),
                );
                BufReader::new(&mut stream).lines().map_while(Result::ok).find(String::is_empty);
                noted.lock().unwrap().push(Instant::now());
                match &*served.lock().unwrap() {
                    Some(body) => drop(write!(
                        stream,
                        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                        body.len()
                    )),
                    None => unanswered.push(stream),
                }
            }
        });
        Self { body, flags, request_times, certificate }
    }

    fn serve(&self, body: Option<String>) {
        *self.body.lock().unwrap() = body;
    }

    fn request_times(&self) -> Vec<Instant> {
        self.request_times.lock().unwrap().clone()
    }

    /// The flags of a gateway that trusts it, and these further ones.
    fn flags(&self, further: &str) -> String {
        format!("{} {PATIENT} --default-routes=world=oman {further}", self.flags)
    }

    /// A further gateway with the same state folder, for the issuer `ours`.
    fn restart(&self, gateway: &Gateway) -> Gateway {
        gateway.sibling(&self.flags("--issuer=ours"))
    }

    fn gateway(&self, flags: &str) -> Gateway {
        let gateway = Gateway::start("auto", &self.flags(flags));
        eventually("it has the keys", || gateway.ctl_json("status")["jwks"] == "up");
        gateway
    }
}

fn log_in(gateway: &Gateway, token: &str) -> Result<Client, Reason> {
    Client::log_in(gateway.address(), &gateway.keys.public_key, token)
}
