//! A peer that does wrong is closed with a reason, and nobody else notices.

use std::io::{Read, Write};
use std::net::Shutdown;

use fangate_wire::handshake::{Initiator, Preamble, Reply};
use fangate_wire::link::{Cause, Channel, FromBackend, Message};
use fangate_wire::{LinkKey, Reason, SecretKey};
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use crate::support::{Backend, BareClient, Gateway, Heard, Peer, Relay};

on_both_drivers!(
    a_wrong_key_or_garbage_is_refused,
    a_bad_token_is_refused,
    an_altered_replayed_or_reordered_record_closes_its_sender,
    a_huge_or_malformed_frame_closes_its_sender,
    a_replayed_login_neither_logs_in_nor_kicks,
    a_disconnect_at_any_byte_gives_attach_then_detach_or_neither,
    a_bad_command_closes_only_its_link,
);

/// A gateway with a player who must not notice anything.
struct Scene {
    gateway: Gateway,
    backend: Backend,
    bystander: (BareClient, u64),
}

impl Scene {
    fn new(io: &str) -> Self {
        let gateway = Gateway::start(io, "");
        let mut backend = gateway.backend("oman");
        Self { bystander: gateway.bare_player("bystander", &mut backend), gateway, backend }
    }

    /// This also shows that nothing else has reached the backend.
    #[track_caller]
    fn assert_undisturbed(&mut self) {
        self.backend.round_trip(&mut self.bystander.0, 0, self.bystander.1);
    }

    fn culprit_is_closed(
        &mut self,
        reason: Reason,
        misdeed: impl FnOnce(&mut BareClient) -> Vec<u8>,
    ) -> String {
        let (mut culprit, handle) = self.gateway.bare_player("culprit", &mut self.backend);
        let bytes = misdeed(&mut culprit);
        culprit.stream.write_all(&bytes).unwrap();
        let detail = culprit.expect_close(reason);
        assert_eq!(self.backend.next(), Heard::Detached(handle, reason));
        self.assert_undisturbed();
        detail
    }
}

fn a_wrong_key_or_garbage_is_refused(io: &str) {
    let mut scene = Scene::new(io);
    let (clients, links) = (scene.gateway.address(), scene.gateway.backend_address());
    let opening = Initiator::client(&scene.gateway.keys.public_key).unwrap().1;
    let altered = |index: usize| {
        let mut bytes = opening.clone();
        bytes[index] ^= 0x40;
        bytes
    };
    let cases = [
        (
            clients,
            Initiator::client(&SecretKey::generate().unwrap().public()).unwrap().1,
            Reason::UNKNOWN_KEY,
        ),
        (links, Initiator::link(&LinkKey::generate().unwrap()).unwrap().1, Reason::UNKNOWN_KEY),
        (clients, b"GET / HTTP/1.1\r\n\r\n".to_vec(), Reason::PROTOCOL_ERROR),
        (clients, vec![0xff; 100_000], Reason::PROTOCOL_ERROR),
        (clients, altered(4), Reason::UNSUPPORTED_VERSION),
        (clients, altered(10), Reason::PROTOCOL_ERROR),
        (clients, altered(20), Reason::HANDSHAKE_FAILED),
        (clients, Initiator::link(&scene.gateway.keys.link_key).unwrap().1, Reason::PROTOCOL_ERROR),
        (links, opening.clone(), Reason::PROTOCOL_ERROR),
        (links, Preamble::CLEARTEXT_LINK.encode().to_vec(), Reason::PROTOCOL_ERROR),
    ];
    for (number, (address, bytes, reason)) in cases.into_iter().enumerate() {
        let mut stream = Peer::dial(address);
        stream.write_all(&bytes).unwrap();
        assert_eq!(Peer::read_reply(&stream), Reply::Refused(reason), "case {number}");
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    scene.assert_undisturbed();
    scene.gateway.await_metric(r#"client_closes_total{reason="unknown_key"}"#, 1..=1);
}

fn a_bad_token_is_refused(io: &str) {
    let mut scene = Scene::new(io);
    let secret = std::fs::read_to_string(scene.gateway.folder().join("token.key")).unwrap();
    let now = jsonwebtoken::get_current_timestamp();
    let signed = |secret: &str, name: &str, value: Value| {
        let mut claims = json!({"sub": "bystander", "aud": "fangate", "exp": now + 600, "routes": {"world": "oman"}});
        claims[name] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        jsonwebtoken::encode(
            &Header::default(),
            &claims,
            &EncodingKey::from_secret(secret.as_bytes()).unwrap(),
        )
        .unwrap()
    };
    let with = |name, value| signed(secret.trim(), name, value);
    // The header is {"alg":"none"}.
    let unsigned =
        format!("eyJhbGciOiJub25lIn0.{}.", with("iss", json!("")).split('.').nth(1).unwrap());
    let cases = [
        (with("exp", json!(now - 600)), Reason::TOKEN_EXPIRED, "exp"),
        (with("nbf", json!(now + 600)), Reason::TOKEN_EXPIRED, "nbf"),
        (with("exp", Value::Null), Reason::BAD_TOKEN, "exp"),
        (with("aud", json!("another game")), Reason::BAD_TOKEN, "aud"),
        (with("aud", Value::Null), Reason::BAD_TOKEN, "aud"),
        (with("sub", json!("")), Reason::BAD_TOKEN, "sub"),
        (with("sub", json!("x".repeat(251))), Reason::BAD_TOKEN, "sub"),
        (with("routes", json!(["oman"])), Reason::BAD_TOKEN, "routes"),
        (with("routes", json!({"world": "no spaces"})), Reason::BAD_TOKEN, "world"),
        (signed(&"x".repeat(40), "iss", json!("")), Reason::BAD_TOKEN, "signature"),
        (unsigned, Reason::BAD_TOKEN, "not a signed JWT"),
        ("garbage".into(), Reason::BAD_TOKEN, "not a signed JWT"),
        ("x".repeat(20_000), Reason::FRAME_TOO_LARGE, "16384"),
    ];
    for (token, reason, words) in cases {
        let mut client = BareClient::handshake(
            Peer::dial(scene.gateway.address()),
            &scene.gateway.keys.public_key,
        )
        .unwrap();
        client
            .try_write(&[BareClient::hello(&token), BareClient::frame(0, 1, b"early")].concat())
            .unwrap();
        let detail = client.expect_close(reason);
        assert!(detail.contains(words), "{detail:?} lacks {words:?}");
    }
    scene.assert_undisturbed();
}

fn an_altered_replayed_or_reordered_record_closes_its_sender(io: &str) {
    let mut scene = Scene::new(io);
    let message = BareClient::frame(0, 1, b"must not arrive");
    scene.culprit_is_closed(Reason::BAD_RECORD, |client| {
        let mut record = client.seal(&message);
        record[5] ^= 1;
        record
    });
    scene.culprit_is_closed(Reason::BAD_RECORD, |client| client.seal(&[1, 0]).repeat(2));
    scene.culprit_is_closed(Reason::BAD_RECORD, |client| {
        let first = client.seal(&message);
        [client.seal(&message), first].concat()
    });
    scene.culprit_is_closed(Reason::BAD_RECORD, |_| vec![0, 3, 1, 2, 3]);
}

fn a_huge_or_malformed_frame_closes_its_sender(io: &str) {
    let mut scene = Scene::new(io);
    let before = scene.gateway.process.resident_bytes();
    let one_gibibyte = [0x80, 0x80, 0x80, 0x80, 0x04];
    let detail =
        scene.culprit_is_closed(Reason::FRAME_TOO_LARGE, |client| client.seal(&one_gibibyte));
    assert!(detail.contains("1073741824") && detail.contains("131072"), "{detail}");
    assert!(scene.gateway.process.resident_bytes() < before + (16 << 20));
    scene.culprit_is_closed(Reason::FRAME_TOO_LARGE, |client| {
        client.seal(&BareClient::frame(0, 1, &[0; 131_070]))
    });
    for frame in [
        &[0xff; 11][..],
        &[0],
        &[1, 99],
        &[2, 4, 0],
        &BareClient::frame(1, 1, b""),
        &BareClient::hello("again"),
    ] {
        scene.culprit_is_closed(Reason::PROTOCOL_ERROR, |client| client.seal(frame));
    }
}

fn a_replayed_login_neither_logs_in_nor_kicks(io: &str) {
    let mut scene = Scene::new(io);
    let relay = Relay::to(scene.gateway.address());
    let token = scene.gateway.token("victim", &[("world", "oman")]);
    let mut victim =
        BareClient::log_in(relay.address, &scene.gateway.keys.public_key, &token).unwrap();
    let handle = scene.backend.expect_attached(Cause::Login);

    let mut replay = Peer::dial(scene.gateway.address());
    replay.write_all(&relay.inward()).unwrap();
    replay.read_to_end(&mut Vec::new()).unwrap();
    scene.gateway.await_metric(r#"client_closes_total{reason="bad_record"}"#, 1..=1);
    scene.backend.round_trip(&mut victim, 0, handle);
    scene.assert_undisturbed();
}

fn a_disconnect_at_any_byte_gives_attach_then_detach_or_neither(io: &str) {
    let mut scene = Scene::new(io);
    let (address, key) = (scene.gateway.address(), scene.gateway.keys.public_key);
    let descriptors = scene.gateway.process.descriptors();
    let opening = Initiator::client(&key).unwrap().1;
    for cut in 0..=opening.len() {
        Peer::dial(address).write_all(&opening[..cut]).unwrap();
    }
    let hello = BareClient::hello(&scene.gateway.token("quitter", &[("world", "oman")]));
    let whole = hello.len() + 18;
    // The whole login races with its own end, so it is tried many times.
    for cut in (0..whole).chain([whole; 100]) {
        let mut client = BareClient::handshake(Peer::dial(address), &key).unwrap();
        let record = client.seal(&hello);
        client.stream.write_all(&record[..cut]).unwrap();
        // Jitter, so that the end meets each step of the login.
        std::thread::sleep(std::time::Duration::from_micros(fastrand::u64(..1000)));
        client.stream.shutdown(Shutdown::Write).unwrap();
        while client.next_frame().is_some() {}
    }
    scene.gateway.process.await_descriptors(descriptors);

    // A new login is attached only after every earlier one's `Detached`.
    scene.gateway.bare_client("quitter", &[("world", "oman")]).send(0, 1, b"last");
    let mut attached = None;
    loop {
        match scene.backend.next() {
            Heard::Attached { handle, .. } => assert_eq!(attached.replace(handle), None),
            Heard::Detached(handle, Reason::CONNECTION_LOST) => {
                assert_eq!(attached.take(), Some(handle))
            }
            Heard::Message(handle, ..) => break assert_eq!(attached, Some(handle)),
            other => panic!("unexpected {other:?}"),
        }
    }
}

fn a_bad_command_closes_only_its_link(io: &str) {
    let mut scene = Scene::new(io);
    let mut long_name = Vec::new();
    let (name, message) = ("x".repeat(256), Message::reliable(1, b""));
    FromBackend::Publish { channel: Channel::Named(&name), except: None, message }
        .encode(&mut long_name);
    let cases: [(&[u8], _, _); 4] = [
        (&[1, 99], Reason::PROTOCOL_ERROR, "99"),
        (&[3, 5, 200, 1], Reason::PROTOCOL_ERROR, "handle"),
        (&long_name, Reason::PROTOCOL_ERROR, "max_name_bytes"),
        (&[0xff, 0xff, 0xff, 0x7f], Reason::FRAME_TOO_LARGE, "1048576"),
    ];
    for (frame, expected, words) in cases {
        let mut culprit = scene.gateway.backend("culprit");
        culprit.try_write(frame).unwrap();
        assert!(
            matches!(culprit.next(), Heard::Close(reason, detail) if reason == expected && detail.contains(words))
        );
        assert_eq!(culprit.next(), Heard::End);
        scene.assert_undisturbed();
    }
}
