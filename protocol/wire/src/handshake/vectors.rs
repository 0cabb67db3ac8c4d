//! Checks the test vectors and the table of reasons in `docs/reference/protocol.md`. It is inside the crate
//! because fixed ephemeral keys must not be reachable from outside.

use std::num::NonZeroU32;

use super::*;
use crate::client::{FromClient, Route, ToClient};
use crate::link::{Attachment, Cause, Channel, FromBackend, Message, ToBackend};
use crate::record::{Cipher, Portable, RECORDS_PER_KEY};
use crate::{Close, Terms};

use crate::Moment;
use crate::session::{Ack, Lane, LaneCipher, LaneKeys, SessionRequest, SessionTerms, Streams};

const DOCUMENT: &str = include_str!("../../../../docs/reference/protocol.md");

fn vector(name: &str) -> Vec<u8> {
    let mut entries = DOCUMENT.lines().filter_map(|line| line.split_once('='));
    hex::decode(entries.find(|(key, _)| key.trim() == name).expect(name).1.trim()).unwrap()
}

fn key(name: &str) -> [u8; 32] {
    vector(name).try_into().unwrap()
}

fn check_handshake(role: &str, gateway_key: &ResponderKey, peer: Keyed<'_>) -> [Session; 2] {
    let vector = |name: &str| vector(&format!("{role}_{name}"));
    let (ours, theirs, preamble) =
        (key("peer_ephemeral"), key("gateway_ephemeral"), gateway_key.preamble());
    let peer = peer.map(|builder| builder.fixed_ephemeral_key_for_testing_only(&ours));
    let (initiator, opening) = Initiator::start(preamble, peer).unwrap();
    assert_eq!(opening, vector("opening"));
    assert_eq!(Preamble::decode(&opening), Ok(Some(preamble)));

    let gateway =
        gateway_key.keyed().map(|builder| builder.fixed_ephemeral_key_for_testing_only(&theirs));
    let (reply, mut gateway) = respond(preamble, gateway, opening.last_chunk().unwrap()).unwrap();
    assert_eq!(reply[..], vector("reply"));

    let mut peer = initiator.finish(reply.last_chunk().unwrap()).unwrap();
    let heartbeat =
        |session: &mut Session| encoded(|out| session.send.seal::<Portable>(&[1, 0], out));
    assert_eq!(
        [heartbeat(&mut peer), heartbeat(&mut peer)],
        [vector("record_0"), vector("record_1")]
    );
    assert_eq!(heartbeat(&mut gateway), vector("answer_0"));
    assert!(gateway.receive.open::<Portable>(&mut vector("record_0")[2..]));
    assert!(gateway.receive.open::<Portable>(&mut vector("record_1")[2..]));
    assert!(peer.receive.open::<Portable>(&mut vector("answer_0")[2..]));
    [peer, gateway]
}

/// Checks one direction's two marks, and the record after each.
fn check_aes(direction: &str, mut sender: CipherState, mut receiver: CipherState) {
    let vector = |name: &str| vector(&format!("{direction}_{name}"));
    assert_eq!(sender.export().0[..], vector("split_key"));
    sender.agree_on_aes(NonZeroU32::MIN);
    receiver.agree_on_aes(RECORDS_PER_KEY);
    let names = ["last_chacha", "mark_1", "aes_1", "mark_2", "aes_2"];
    let mut sealed = Vec::new();
    for _ in 0..3 {
        sender.seal::<Portable>(&[1, 0], &mut sealed);
    }
    assert!(sealed.starts_with(&names.map(vector).concat()));
    for name in names {
        assert!(receiver.open::<Portable>(&mut vector(name)[2..]), "{name}");
    }
    let with_first_key = encoded(|out| {
        out.extend([1, 0]);
        let tag = Portable::seal_aes(&key(&format!("{direction}_key_1")), [0; 12], out);
        out.extend(tag);
    });
    assert_eq!(with_first_key, vector("aes_1")[2..]);
}

fn encoded(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    encode(&mut out);
    out
}

#[test]
fn client_handshake() {
    let (secret, public) = (SecretKey::from_bytes(key("secret_key")), key("public_key"));
    assert_eq!(secret.public().as_bytes(), &public);
    let [peer, gateway] = check_handshake(
        "client",
        &ResponderKey::Client(secret),
        builder(CLIENT_PATTERN).remote_public_key(&public),
    );
    check_aes("up", peer.send, gateway.receive);
    check_aes("down", gateway.send, peer.receive);
}

#[test]
fn link_handshake() {
    let link = key("link_key");
    check_handshake(
        "link",
        &ResponderKey::Link(LinkKey::from_bytes(link)),
        builder(LINK_PATTERN).psk(0, &link),
    );
}

#[test]
fn frames() {
    macro_rules! check {
        ($name:literal, $type:ident, $frame:expr) => {
            assert_eq!(encoded(|out| $frame.encode(out)), vector($name), $name);
            assert_eq!($type::decode(&vector($name)[1..]), Ok($frame));
        };
    }
    let terms = Terms {
        capabilities: 0,
        heartbeat_ms: 10_000,
        idle_timeout_ms: 30_000,
        max_frame_bytes: 128 << 10,
    };
    let close = Close { reason: Reason::KICKED, retry_after_ms: 1000, detail: "bye" };
    let (reliable, latest) = (Message::reliable(7, b"hi"), Message::latest(9, 7, b"hi"));
    let address = "192.0.2.1:5000".parse().unwrap();
    let ann = Attachment {
        handle: 2,
        cause: Cause::Login,
        user: "ann",
        route: "world",
        instance: "",
        address,
        data: "{}",
        state: b"",
        login_time_ms: 300,
        source: "",
    };

    check!("client_hello", FromClient, FromClient::Hello { capabilities: 0, token: "a.b.c" });
    check!(
        "client_message",
        FromClient,
        FromClient::Message { route: 1, kind: 300, payload: b"hi" }
    );
    check!(
        "client_welcome",
        ToClient,
        ToClient::Welcome { terms, user: "ann", routes: vec![Route { name: "world", up: true }] }
    );
    check!("close", ToClient, ToClient::Close(close));
    check!("close", ToBackend, ToBackend::Close(close));
    check!(
        "backend_hello",
        FromBackend,
        FromBackend::Hello { capabilities: 0, takeover: true, name: "oman", claim: None }
    );
    check!(
        "backend_multicast",
        FromBackend,
        FromBackend::Multicast { handles: [1, 300][..].into(), message: latest }
    );
    check!(
        "backend_publish",
        FromBackend,
        FromBackend::Publish { channel: "world".into(), except: Some(2), message: reliable }
    );
    check!(
        "backend_lag",
        ToBackend,
        ToBackend::Lag { handle: 2, delay_ms: 500, bytes_per_second: 16_000 }
    );
    check!("backend_probe", FromBackend, FromBackend::Probe { probe: 300 });
    check!("backend_echo", ToBackend, ToBackend::Echo { probe: 300, parts: 2 });
    check!(
        "backend_join",
        FromBackend,
        FromBackend::Join { channel: Channel::Private(5), handles: [2][..].into() }
    );
    let request = SessionRequest { ticket: b"tk", position: 300, window: 1000 };
    check!(
        "resume_hello",
        FromClient,
        FromClient::SessionHello { capabilities: 6, token: "", request }
    );
    let session = SessionTerms {
        position: 5,
        window: 1000,
        ticket: b"tk",
        resume_window_ms: 30_000,
        resume_address: "",
        lane_id: &[1, 2, 0, 0],
        lane_address: "",
    };
    check!("session", ToClient, ToClient::Session(session));
    let ack = Ack { position: 300, window: 1000, is_probe: true, stamp: 9, echo: 7 };
    check!("ack", ToClient, ToClient::Ack(ack));
    check!("seek", FromClient, FromClient::Seek(300));
    check!("backend_attached", ToBackend, ToBackend::Attached(ann));
}

/// `suffix` ends the names of the cipher's vectors.
fn check_datagrams(cipher: LaneCipher, suffix: &str) {
    let [up, down] = ["up", "down"].map(|way| {
        let split_key = vector(&format!("{way}_split_key")).try_into().unwrap();
        crate::record::CipherState::new(split_key)
    });
    let end = |send, receive| {
        let mut lane = Lane::new(LaneKeys::derive(cipher, send, receive), 0);
        lane.use_new_path();
        let mut streams = Streams::new(128 << 10, 0);
        streams.connect(0, 0, Some(lane)).unwrap();
        streams
    };
    let mut probe = vec![1, 2, 0, 0];
    end(&up, &down).poll_datagram::<Portable>(Moment::START, &mut probe);
    assert_eq!(probe, vector(&format!("up_datagram{suffix}")));

    let mut gateway = end(&down, &up);
    gateway.handle_datagram::<Portable>(Moment::START, &mut probe[4..]).unwrap().unwrap();
    let mut answer = Vec::new();
    gateway.poll_datagram::<Portable>(Moment::START, &mut answer);
    assert_eq!(answer, vector(&format!("down_datagram{suffix}")));
}

#[test]
fn datagrams() {
    check_datagrams(LaneCipher::ChaCha, "");
}

#[test]
fn datagrams_with_aes() {
    check_datagrams(LaneCipher::Aes, "_aes");
}

#[test]
fn every_reason_is_documented() {
    for reason in Reason::ALL {
        let row = format!("| {} | `{}` | {} |", reason.code(), reason.name(), reason.meaning());
        assert!(DOCUMENT.contains(&row), "docs/reference/protocol.md lacks {row}");
    }
}
