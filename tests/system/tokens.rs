//! Tokens and their keys as login services really make them.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use fangate_gateway::Claims;
use fangate_wire::Reason;
use serde_json::{Value, json};

use crate::support::operator::assert_fails;
use crate::support::{BareClient, Client, Gateway, Got, Peer, eventually, fangate, write_starter};

const P_384: &str = "-----BEGIN PUBLIC KEY-----
MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAE1RUnRNxECx7IW8vIhMNgrke5VsH6/Ef6
ATj0VZXhP/ydoTWhwSPku2nPPuPwI+9ajpuRW0JmEsI+Tn5j9Yn+R/ctQwtVjH2W
AYMMIprdlY3qO2Qz2/8wKMFDpVl4qfhT
-----END PUBLIC KEY-----";
const SECP256K1: &str = "-----BEGIN PUBLIC KEY-----
MFYwEAYHKoZIzj0CAQYFK4EEAAoDQgAEaJrTnnNymiUtMGR7tvX//SPc1zJeUdm3
sCm22l5ega5hpICVdIAnKP3Ok/qQX6ZPydFxbVuzQRR20WyjF/uq4Q==
-----END PUBLIC KEY-----";
const RSA_1024: &str = "-----BEGIN PUBLIC KEY-----
MIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQDFAvS/15xn4hTqTRvM+9rgubfE
7dRwwDlVeZUdFoMNxhFmpJG0VtbQqIv7ywdzE9T0bFRrAoDFKBJdceZT+POsUICy
afBrBHNErSuyjgnxS/gpR1Mw7+MTXCrartwMUgtG1aBKSawG13HzJN8gF9OFBZ8M
LttsijZbaZlTQR74CwIDAQAB
-----END PUBLIC KEY-----";
const ED448: &str = "-----BEGIN PUBLIC KEY-----
MEMwBQYDK2VxAzoAAvpa5GBmiuB6EWSkiAhbWn8klkhI70+/byKTCz7ZJGQmHing
lOgTx/VIKOsJ8h3bPmfSKYcy2vUA
-----END PUBLIC KEY-----";

/// A gateway that trusts one Ed25519 key.
struct LoginService {
    gateway: Gateway,
    pair: Ed25519KeyPair,
}

impl LoginService {
    fn new(algorithm: &str) -> Self {
        let pair = Ed25519KeyPair::generate().unwrap();
        let gateway = Gateway::start_with(fangate(), "auto", "", |folder| {
            let public = BASE64_STANDARD.encode(pair.public_key().as_der().unwrap().as_ref());
            let pem = format!("-----BEGIN PUBLIC KEY-----\n{public}\n-----END PUBLIC KEY-----\n");
            std::fs::write(folder.join("login.pem"), pem).unwrap();
            trust(&folder.join("gateway.toml"), algorithm);
        });
        Self { gateway, pair }
    }

    /// `changes` go on top of valid claims. Gives the close, unless the login succeeds.
    fn refusal(&self, header: Value, changes: Value) -> Option<(Reason, String)> {
        let mut claims =
            json!({ "sub": "ann", "aud": "fangate", "exp": now() + 3600, "routes": {} });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let signed =
            [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = BASE64_URL_SAFE_NO_PAD.encode(self.pair.sign(signed.as_bytes()));
        let stream = Peer::dial(self.gateway.address());
        let mut client = BareClient::handshake(stream, &self.gateway.keys.public_key).unwrap();
        client.try_write(&BareClient::hello(&format!("{signed}.{signature}"))).unwrap();
        match client.next() {
            Got::Welcome(_) => None,
            Got::Close(reason, detail) => Some((reason, detail)),
            other => panic!("unexpected {other:?}"),
        }
    }

    #[track_caller]
    fn assert_refuses(&self, changes: Value, expected: Reason, words: &str) {
        let (reason, detail) = self.refusal(json!({ "alg": "EdDSA" }), changes).expect("it got in");
        assert!(reason == expected && detail.contains(words), "{reason}: {detail}");
    }

    #[track_caller]
    fn assert_admits(&self, changes: Value) {
        assert_eq!(self.refusal(json!({ "alg": "EdDSA" }), changes), None);
    }
}

fn trust(config: &std::path::Path, algorithm: &str) {
    let entry = format!("[{{ file = 'login.pem', algorithm = '{algorithm}' }}]");
    let text = std::fs::read_to_string(config).unwrap().replace(r#"["token.key"]"#, &entry);
    std::fs::write(config, text).unwrap();
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

#[test]
fn a_time_in_milliseconds_is_named() {
    let service = LoginService::new("EdDSA");
    for claim in ["exp", "nbf"] {
        for per_second in [1_000, 1_000_000, 1_000_000_000] {
            let words = format!("`{claim}` is in milliseconds");
            service.assert_refuses(json!({ claim: now() * per_second }), Reason::BAD_TOKEN, &words);
        }
    }
    service.assert_admits(json!({ "iat": now() * 1000 }));
    let log = || service.gateway.process.log();
    eventually("the log names it", || log().contains("`iat` is in milliseconds"));
}

#[test]
fn times_and_audiences_are_checked() {
    let service = LoginService::new("EdDSA");
    let end_of_9999 = 253_402_300_799_u64;
    service.assert_admits(json!({ "exp": end_of_9999 }));
    service.assert_admits(json!({ "exp": now() as f64 + 600.5, "nbf": now() + 20, "iat": "x" }));
    service.assert_admits(json!({ "exp": now() - 1, "aud": ["shop", "fangate"] }));
    service.assert_refuses(json!({ "exp": now() - 60 }), Reason::TOKEN_EXPIRED, "`exp`");
    service.assert_refuses(json!({ "nbf": now() + 600 }), Reason::TOKEN_EXPIRED, "`nbf`");
    for (claim, value) in [
        ("exp", json!(null)),
        ("exp", json!(-1)),
        ("exp", json!(end_of_9999.to_string())),
        ("nbf", json!("0")),
        ("aud", json!(null)),
        ("aud", json!("shop")),
        ("aud", json!([])),
        ("aud", json!(["fangate", 1])),
        ("sub", json!(true)),
    ] {
        service.assert_refuses(json!({ claim: value }), Reason::BAD_TOKEN, &format!("`{claim}`"));
    }
}

#[test]
fn the_longest_lifetime_that_can_be_minted_is_accepted() {
    let gateway = Gateway::start("auto", "");
    let token = gateway.keys.minter.mint(&Claims::new("ann", []), Duration::MAX).unwrap();
    Client::log_in(gateway.address(), &gateway.keys.public_key, &token).unwrap();
}

#[test]
fn ed25519_is_another_name_for_eddsa() {
    for setting in ["EdDSA", "Ed25519"] {
        let service = LoginService::new(setting);
        for alg in ["Ed25519", "EdDSA"] {
            assert_eq!(service.refusal(json!({ "alg": alg }), json!({})), None);
        }
        for (header, words) in [
            (json!({ "alg": "none" }), "`alg`"),
            (json!({ "alg": "HS256" }), "`alg`"),
            (json!({ "alg": "Ed25519", "crit": ["other"] }), "`crit`"),
            (json!({ "alg": "Ed25519", "b64": false }), "`b64`"),
        ] {
            let (reason, detail) = service.refusal(header, json!({})).unwrap();
            assert!(reason == Reason::BAD_TOKEN && detail.contains(words), "{detail}");
        }
        let stranger = LoginService { pair: Ed25519KeyPair::generate().unwrap(), ..service };
        let (_, detail) = stranger.refusal(json!({ "alg": "Ed25519" }), json!({})).unwrap();
        assert!(detail.contains("signature is wrong"), "{detail}");
    }
}

#[test]
fn a_key_that_could_verify_no_token_is_refused_at_start() {
    for (pem, algorithm, cause) in [
        (P_384, "ES256", "must be P-256"),
        (SECP256K1, "ES256", "must be P-256"),
        (RSA_1024, "RS256", "1024 bits"),
        (ED448, "EdDSA", "EdDSA"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let config = write_starter(folder.path()).config;
        std::fs::write(folder.path().join("login.pem"), pem).unwrap();
        trust(&config, algorithm);
        let output = fangate().args(["gateway", "--check", "--config"]).arg(config).output();
        assert_fails(output.unwrap(), &["token_keys", "login.pem", cause]);
    }
}

#[test]
fn the_doctor_and_a_reload_name_a_key_that_is_a_symbolic_link() {
    let elsewhere = tempfile::tempdir().unwrap();
    let gateway = Gateway::start_with(fangate(), "auto", "", |folder| {
        std::fs::copy(folder.join("link.key"), elsewhere.path().join("key")).unwrap();
        std::fs::remove_file(folder.join("link.key")).unwrap();
        std::os::unix::fs::symlink(elsewhere.path().join("key"), folder.join("link.key")).unwrap();
    });
    let reload = || {
        let output = gateway.ctl(&format!("reload --keys {}", gateway.folder().display()));
        assert!(output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    let finding = || {
        let mut doctor = fangate();
        doctor.args(["doctor", "--json", "--config"]).arg(&gateway.keys.config);
        let report: Value = serde_json::from_slice(&doctor.output().unwrap().stdout).unwrap();
        report["findings"].as_array().unwrap().iter().find(|it| it["check"] == "key link").cloned()
    };
    assert!(reload().contains("link.key is a symbolic link"));
    let found = finding().expect("the doctor passes it");
    assert_eq!(found["verdict"], "warn");

    let fix = found["fix"].as_str().unwrap();
    assert!(Command::new("sh").args(["-c", fix]).status().unwrap().success());
    assert_eq!((reload(), finding()), (String::new(), None));
    let mode = gateway.folder().join("link.key").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    gateway.backend("oman");
}
