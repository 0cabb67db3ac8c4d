//! Identity providers' tokens, shaped as each one documents them, against a stand-in on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use fangate_wire::Reason;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};

use crate::support::operator::{PATIENT, assert_fails, printed};
use crate::support::{Client, Gateway, eventually, fangate};

enum Key {
    Rsa(RsaKeyPair),
    Curve(EcdsaKeyPair),
}

impl Key {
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
    _certificate: tempfile::NamedTempFile,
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
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for socket in listener.incoming() {
                let mut stream = rustls::StreamOwned::new(
                    rustls::ServerConnection::new(config.clone()).unwrap(),
                    socket.unwrap(),
                );
                BufReader::new(&mut stream).lines().map_while(Result::ok).find(String::is_empty);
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
        Self { body, flags, _certificate: certificate }
    }

    fn serve(&self, body: Option<String>) {
        *self.body.lock().unwrap() = body;
    }

    fn gateway(&self, flags: &str) -> Gateway {
        let gateway = Gateway::start(
            "auto",
            &format!("{} {PATIENT} --default-routes=world=oman {flags}", self.flags),
        );
        eventually("it has the keys", || gateway.ctl_json("status")["jwks"] == "up");
        gateway
    }
}

fn log_in(gateway: &Gateway, token: &str) -> Result<Client, Reason> {
    Client::log_in(gateway.address(), &gateway.keys.public_key, token)
}

#[test]
fn each_providers_token_is_taken_as_it_comes_and_only_the_named_claim_gives_routes() {
    let rsa = Key::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap());
    let curve = Key::curve();
    let for_encryption = json!({ "kid": "enc", "kty": "RSA", "alg": "RSA-OAEP", "use": "enc", "n": "AQAB", "e": "AQAB" });
    let provider = Provider::serving(json!([for_encryption, rsa.jwk("one"), curve.jwk("one")]));
    let guild = json!({ "chat": "guild" });
    let auth0 = json!({ "sub": "google-oauth2|103", "aud": ["https://game.example", "https://a.auth0.com/userinfo"], "scope": "openid", "https://game.example/routes": guild });
    let firebase = json!({ "sub": "kY3x", "aud": "game-1", "auth_time": 1, "firebase": { "sign_in_provider": "anonymous" }, "fangate": guild });
    let cognito = json!({ "sub": "aaaa-bbbb", "client_id": "4ab", "token_use": "access", "custom:routes": guild.to_string() });
    let keycloak = json!({ "sub": "f:1:ada", "aud": "account", "azp": "game", "typ": "Bearer", "game": { "routes": guild } });
    let supabase = json!({ "sub": 1234567890123456789_u64, "aud": "authenticated", "app_metadata": { "routes": guild }, "user_metadata": { "routes": { "chat": "admin" } } });
    for (key, mut claims, flags) in [
        (&rsa, auth0, "--audience=https://game.example --routes-claim=https://game.example/routes"),
        (&rsa, firebase, "--audience=game-1 --routes-claim=fangate"),
        (&rsa, cognito, "--audience=4ab --audience-claim=client_id --routes-claim=custom:routes"),
        (&rsa, keycloak, "--audience=game --audience-claim=azp --routes-claim=/game/routes"),
        (&curve, supabase, "--audience=authenticated --routes-claim=/app_metadata/routes"),
    ] {
        let gateway =
            provider.gateway(&format!("--issuer=https://ours --default-channels=news {flags}"));
        claims["routes"] = json!({ "world": "admin" });
        claims["iss"] = "https://theirs".into();
        assert_eq!(
            log_in(&gateway, &key.sign("one", claims.clone())).err(),
            Some(Reason::BAD_TOKEN)
        );
        claims["iss"] = "https://ours".into();
        let _client = log_in(&gateway, &key.sign("one", claims.clone())).unwrap();
        let listed = &gateway.ctl_json("clients")[0];
        let addresses: Vec<_> =
            listed["routes"].as_array().unwrap().iter().map(|route| &route["address"]).collect();
        assert_eq!(addresses, ["guild", "oman"]);
        assert_eq!(listed["user"], claims["sub"].to_string().trim_matches('"'));
        assert_eq!(gateway.ctl_json("publish news 1 hello")["deliveries"], 1);
    }
}

fn claims(user: &str) -> Value {
    json!({ "sub": user, "aud": "fangate", "iss": "ours", "routes": { "admin": "admin" } })
}

#[test]
fn a_rotation_logs_nobody_out() {
    let [old, new] = [(); 2].map(|()| Key::curve());
    let provider = Provider::serving(json!([old.jwk("old")]));
    let gateway = provider.gateway("--issuer=ours");
    let ada = log_in(&gateway, &old.sign("old", claims("ada"))).unwrap();
    assert_eq!(ada.routes, [("world".into(), false)]);
    assert_eq!(log_in(&gateway, &new.sign("old", claims("bob"))).err(), Some(Reason::BAD_TOKEN));
    assert_eq!(
        log_in(&gateway, &new.sign("new", claims("bob"))).err(),
        Some(Reason::TOKEN_EXPIRED)
    );
    provider.serve(Some(json!({ "keys": [new.jwk("new")] }).to_string()));
    eventually("the new key is known", || {
        log_in(&gateway, &new.sign("new", claims("bob"))).is_ok()
    });
    assert!(log_in(&gateway, &old.sign("old", claims("cy"))).is_err());
    assert_eq!(gateway.ctl_json("clients ada")[0]["user"], "ada");
}

#[test]
fn a_provider_that_serves_rubbish_or_hangs_stops_no_login_even_after_a_reload_and_an_upgrade() {
    let key = Key::curve();
    let provider = Provider::serving(json!([key.jwk("one")]));
    let gateway = provider.gateway("--issuer=ours");
    let token = key.sign("one", claims("ada"));
    let secret = json!({ "keys": [{ "kty": "oct", "k": "AAAA" }] }).to_string();
    for (rubbish, cause) in [
        ("<html>".into(), "no JSON"),
        ("{}".into(), "`jwks_uri`"),
        (secret, "no signing key"),
        (" ".repeat(2 << 20), "larger"),
    ] {
        provider.serve(Some(rubbish));
        eventually(cause, || gateway.ctl_json("status")["jwks"].as_str().unwrap().contains(cause));
        assert!(log_in(&gateway, &token).is_ok());
    }
    provider.serve(None);
    printed(gateway.ctl("reload"));
    assert!(log_in(&gateway, &token).is_ok());
    let _successor = gateway.upgrade();
    assert!(log_in(&gateway, &token).is_ok());
}

#[test]
fn a_file_serves_too_and_unsafe_settings_are_refused() {
    let key = Key::curve();
    let gateway = Gateway::start("auto", "");
    let file = gateway.folder().join("jwks.json");
    std::fs::write(&file, format!("\u{feff}{:#}", json!({ "keys": [key.jwk("one")] }))).unwrap();
    gateway
        .edit_config(|text| text + "token_jwks = 'jwks.json'\ndefault_routes = ['world=oman']\n");
    assert_fails(gateway.ctl("reload"), &["needs `issuer`"]);
    gateway.edit_config(|text| text + "issuer = 'ours'\nroutes_claim = '/a/b'\n");
    printed(gateway.ctl("reload"));
    assert!(log_in(&gateway, &key.sign("one", claims("ada"))).is_ok());
    let minted = fangate()
        .args(["token", "--user=bob", "--route=chat=guild", "--config"])
        .arg(&gateway.keys.config)
        .output();
    assert_eq!(log_in(&gateway, printed(minted.unwrap()).trim()).unwrap().routes.len(), 2);
    gateway.edit_config(|text| text.replace("'jwks.json'", "'http://login.invalid/jwks'"));
    assert_fails(gateway.ctl("reload"), &["https"]);
}
