//! Each kind of NATS credential, TLS, and the permissions that the manual gives.

use std::path::Path;

use base64::prelude::*;
use nkeys::KeyPair;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::map::{Player, discovering_map};
use crate::support::nats::{Nats, NatsClient};
use crate::support::operator::{assert_fails, printed};
use crate::support::{Gateway, Got, eventually, fangate};

with_nats!(
    each_kind_of_credential_gets_in_and_a_reload_takes_a_new_one,
    tls_checks_the_server_and_can_show_a_certificate,
    the_permissions_in_the_manual_are_enough,
);

pub(super) fn start(io: &str, nats: &Nats, flags: &str, credentials: &str) -> Gateway {
    let flags = format!("{} --log-level debug --nats-credentials nats.creds {flags}", nats.flags());
    let write = |folder: &Path| std::fs::write(folder.join("nats.creds"), credentials).unwrap();
    Gateway::start_with(fangate(), io, &flags, write)
}

#[track_caller]
pub(super) fn await_health(gateway: &Gateway, word: &str) {
    eventually(word, || gateway.ctl_json("status")["nats"].as_str().unwrap().contains(word));
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": claims });
    let signed = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

/// The settings of a server in operator mode, and a `.creds` file for it.
fn operator_mode() -> (String, String) {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let accounts = [KeyPair::new_account(), KeyPair::new_account()];
    let limits = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1, "mem_storage": -1, "streams": -1, "consumer": -1 });
    let [system, game] = [(0, json!({})), (1, limits)].map(|(index, limits)| {
        let claims = json!({ "type": "account", "limits": limits });
        format!("{}: {:?}", accounts[index].public_key(), jwt(&operator, &accounts[index], claims))
    });
    let config = format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {{ {system}, {game} }}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        accounts[0].public_key()
    );
    let creds = format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        jwt(&accounts[1], &user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 })),
        user.seed().unwrap()
    );
    (config, creds)
}

fn each_kind_of_credential_gets_in_and_a_reload_takes_a_new_one(io: &str) {
    let user = KeyPair::new_user();
    for (config, credentials) in [
        ("authorization { token: hunter2 }".into(), "hunter2\n".into()),
        ("authorization { user: gw, password: 'hunter2:x' }".into(), "gw:hunter2:x\r\n".into()),
        (
            format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public_key()),
            user.seed().unwrap(),
        ),
        operator_mode(),
    ] {
        let nats = Nats::start_at(Nats::free_address(), &config);
        let gateway = start(io, &nats, "", "gw:hunter3");
        await_health(&gateway, "authorization");
        std::fs::write(gateway.folder().join("nats.creds"), &credentials).unwrap();
        printed(gateway.ctl("reload"));
        gateway.await_metric("cluster_gateways", 1..);

        std::fs::write(gateway.folder().join("nats.creds"), "hunter4\nhunter5").unwrap();
        assert_fails(gateway.ctl("reload"), &["nats_credentials", "nats.creds", "one line"]);
        assert_eq!(gateway.ctl_json("status")["nats"], "up");
        let log = gateway.process.log();
        assert!(
            !log.contains("hunter")
                && credentials.split_whitespace().all(|it| it.len() < 40 || !log.contains(it)),
            "{log}"
        );
    }
}

fn tls_checks_the_server_and_can_show_a_certificate(io: &str) {
    check_tls(io, "");
}

/// `option` is a further one for the server's `tls` block.
pub(super) fn check_tls(io: &str, option: &str) {
    let (folder, address) = (TempDir::new().unwrap(), Nats::free_address());
    let path = |name: &str| folder.path().join(name).display().to_string();
    let authority = |file: &str| {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(rcgen::DnType::CommonName, file);
        let issuer =
            CertifiedIssuer::self_signed(parameters, rcgen::KeyPair::generate().unwrap()).unwrap();
        std::fs::write(path(file), issuer.pem()).unwrap();
        issuer
    };
    let (issuer, _) = (authority("ca.pem"), authority("other.pem"));
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([address.ip().to_string()]).unwrap().signed_by(&key, &issuer);
    std::fs::write(path("cert.pem"), leaf.unwrap().pem()).unwrap();
    std::fs::write(path("key.pem"), key.serialize_pem()).unwrap();
    let [ca, other, cert, key] = ["ca.pem", "other.pem", "cert.pem", "key.pem"].map(path);
    let config = format!(
        "tls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true, timeout: 60\n{option} }}"
    );
    let nats = Nats::start_at(address, &config);

    let identity = format!("--nats-certificate {cert} --nats-key {key}");
    for (flags, word) in [
        (format!("--nats-ca {other} {identity}"), "UnknownIssuer"),
        (identity.clone(), "UnknownIssuer"),
        (format!("--nats-ca {ca}"), "cannot connect"),
    ] {
        await_health(&Gateway::start(io, &format!("{} {flags}", nats.flags())), word);
    }
    let flags = format!("--nats-url tls://{address} --nats-ca {ca} {identity}");
    let gateway = Gateway::start(io, &flags);
    let _map = discovering_map(&gateway, "oman", "", &flags);
    gateway.await_metric("links", 1..);

    // A server without TLS is not told the password.
    let cleartext = Nats::start();
    await_health(&start(io, &cleartext, &format!("--nats-ca {ca}"), "gw:hunter2"), "TLS");
}

/// The server's settings, in which each password is its variable's name.
pub(super) fn permissions_in_the_manual() -> String {
    let page = include_str!("../../../docs/operations/cluster.md");
    let block = page.split("```").find(|block| block.contains("authorization {")).unwrap();
    block[block.find("authorization {").unwrap()..].replace("password: $", "password: ")
}

fn the_permissions_in_the_manual_are_enough(io: &str) {
    let nats = Nats::start_at(Nats::free_address(), &permissions_in_the_manual());
    let first = start(io, &nats, "", "gateway:GATEWAY_PASSWORD");
    let second = first.sibling(&format!("{} --nats-credentials nats.creds", nats.flags()));
    std::fs::write(first.folder().join("map.creds"), "backend:BACKEND_PASSWORD").unwrap();
    let flags = format!("--nats-url {} --nats-credentials map.creds", nats.url());
    let map = discovering_map(&first, "oman", "", &flags);
    [&first, &second].iter().for_each(|gateway| gateway.await_metric("links", 1..));

    let login = r#"{"verbose":false,"user":"service","pass":"SERVICE_PASSWORD"}"#;
    let mut service = NatsClient::connect(nats.address, login);
    let mut earlier = first.client("ann", &[]);
    let mut later = Player::log_in(&second, "ann", "oman");
    assert!(matches!(earlier.next(), Got::Close(..)));
    later.ping();
    assert_eq!(service.request("fangate.command.kick.ann", b"")["clients"], 1);
    service.subscribe("fangate.event.login.bob");
    let _bob = first.client("bob", &[]);
    assert_eq!(service.next().1["user"], "bob");
    for log in [first.process.log(), second.process.log(), map.log()] {
        assert!(!log.contains("NATS says"), "{log}");
    }
}
