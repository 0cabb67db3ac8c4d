//! Fetching a provider's keys, and trusting them for no longer than it does.

use std::time::{Duration, SystemTime};

use aws_lc_rs::encoding::AsDer;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use fangate_wire::Reason;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};

use super::{Key, Provider, log_in};
use crate::support::operator::{assert_fails, get, printed};
use crate::support::{Gateway, eventually, fangate};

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
    for (rubbish, cause) in [
        ("<html>".into(), "no JSON"),
        ("{}".into(), "`jwks_uri`"),
        ("".into(), "no JSON"),
        (r#"{"error":"quota"}"#.into(), "`jwks_uri`"),
        (" ".repeat(2 << 20), "larger"),
    ] {
        provider.serve(Some(rubbish));
        await_health(&gateway, cause);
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

fn readiness(gateway: &Gateway) -> (u16, String) {
    get(gateway.ready.metrics_listen.unwrap(), "/readyz")
}

fn await_health(gateway: &Gateway, words: &str) {
    eventually(words, || gateway.ctl_json("status")["jwks"].as_str().unwrap().contains(words));
}

#[test]
fn the_last_key_can_be_withdrawn_and_a_restart_does_not_bring_it_back() {
    let key = Key::curve();
    let provider = Provider::serving(json!([key.jwk("one")]));
    let gateway = provider.gateway("--issuer=ours");
    let token = key.sign("one", claims("ada"));
    assert!(log_in(&gateway, &token).is_ok());
    provider.serve(Some(r#"{"keys":[]}"#.into()));
    await_health(&gateway, "no signing key");
    assert!(log_in(&gateway, &token).is_err());
    provider.serve(None);
    assert!(log_in(&provider.restart(&gateway), &token).is_err());
}

#[test]
fn keys_that_cannot_be_refreshed_are_trusted_only_up_to_their_greatest_age() {
    let key = Key::curve();
    let provider = Provider::serving(json!([key.jwk("one")]));
    let gateway = provider.gateway("--issuer=ours --token-jwks-max-age=1s");
    let token = key.sign("one", claims("ada"));
    eventually("the key is trusted", || log_in(&gateway, &token).is_ok());
    provider.serve(Some("<html>".into()));
    eventually("it is too old", || log_in(&gateway, &token).err() == Some(Reason::TOKEN_EXPIRED));
}

#[test]
fn a_kept_copy_is_trusted_after_a_restart_unless_it_is_over_a_day_old() {
    let key = Key::curve();
    let provider = Provider::serving(json!([key.jwk("one")]));
    let gateway = provider.gateway("--issuer=ours");
    let token = key.sign("one", claims("ada"));
    provider.serve(Some("<html>".into()));
    await_health(&gateway, "no JSON");
    let copy = gateway.folder().join("state").read_dir().unwrap().next().unwrap().unwrap().path();
    for (hours, is_trusted) in [(23, true), (25, false)] {
        let fetched_at = SystemTime::now() - Duration::from_secs(hours * 3600);
        std::fs::File::open(&copy).unwrap().set_modified(fetched_at).unwrap();
        assert_eq!(log_in(&provider.restart(&gateway), &token).is_ok(), is_trusted);
    }
}

#[test]
fn a_gateway_is_ready_only_while_its_key_set_has_a_usable_key() {
    let key = Key::curve();
    let provider = Provider::serving(json!([key.jwk("one")]));
    let gateway = provider.gateway("--issuer=ours");
    let _backend = gateway.backend("oman");
    eventually("it is ready", || readiness(&gateway).0 == 200);
    let unusable = json!({ "keys": [{ "kid": "two", "kty": "EC", "crv": "P-384" }] });
    provider.serve(Some(unusable.to_string()));
    await_health(&gateway, "no signing key");
    assert_eq!(readiness(&gateway), (503, "a key set of token_jwks has no usable key\n".into()));
    assert_eq!(gateway.metric("failing_key_sets"), 1);
    provider.serve(Some(json!({ "keys": [key.jwk("one")] }).to_string()));
    eventually("it is ready again", || readiness(&gateway).0 == 200);
}

/// Whether `key` logs in where the provider gives this answer.
fn logs_in_with_answer(key: &Key, answer: Value) -> bool {
    let provider = Provider::serving(json!([]));
    provider.serve(Some(answer.to_string()));
    let gateway = Gateway::start("auto", &provider.flags("--issuer=ours"));
    let health = || gateway.ctl_json("status")["jwks"].as_str().unwrap().to_owned();
    eventually("it has an answer", || !health().contains("has not answered"));
    log_in(&gateway, &key.sign("one", claims("ada"))).is_ok()
}

#[test]
fn certificates_by_kid_as_firebase_publishes_them_are_keys() {
    let key = Key::rsa();
    let Key::Rsa(pair) = &key else { unreachable!() };
    let private = PrivatePkcs8KeyDer::from(pair.as_der().unwrap().as_ref().to_vec());
    let signer = rcgen::KeyPair::try_from(&private).unwrap();
    let parameters = rcgen::CertificateParams::new(["securetoken.example".into()]).unwrap();
    let certificate = parameters.self_signed(&signer).unwrap();
    assert!(logs_in_with_answer(&key, json!({ "one": certificate.pem() })));
}

#[test]
fn a_modulus_with_a_leading_zero_is_the_same_key() {
    let key = Key::rsa();
    let mut jwk = key.jwk("one");
    let modulus = BASE64.decode(jwk["n"].as_str().unwrap()).unwrap();
    jwk["n"] = BASE64.encode([&[0], &modulus[..]].concat()).into();
    assert!(logs_in_with_answer(&key, json!({ "keys": [jwk] })));
}

#[test]
fn a_failing_fetch_backs_off_whatever_tokens_come() {
    let key = Key::curve();
    let provider = Provider::serving(json!([]));
    provider.serve(Some("<html>".into()));
    let gateway = Gateway::start("auto", &provider.flags("--issuer=ours"));
    let token = key.sign("unknown", claims("ada"));
    eventually("it has tried five times", || {
        assert!(log_in(&gateway, &token).is_err());
        provider.request_times().len() >= 5
    });
    // A slow machine only lengthens the wait, which has doubled from 100 ms three times.
    let times = provider.request_times();
    assert!(times[4] - times[3] >= Duration::from_millis(800));
}
