//! AES where both ends have it, and ChaCha for everybody else.

use std::io::Write;
use std::num::NonZeroU32;

use fangate_backend::{Batch, Event, Message};
use fangate_wire::capability;
use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::record::{Cipher, Portable};

use crate::support::operator::{PATIENT, printed};
use crate::support::{BareClient, Gateway, Heard, Peer, eventually, sdk};

on_both_drivers!(
    the_sdks_change_to_aes_and_others_stay_on_chacha,
    an_upgrade_may_come_at_any_point_of_the_change,
);

/// What a peer that offers AES gets on this machine.
fn best_cipher() -> &'static str {
    if Portable::offers_aes() { "aes-256-gcm" } else { "chacha20-poly1305" }
}

fn cipher_of(gateway: &Gateway, user: &str) -> serde_json::Value {
    gateway.ctl_json(&format!("clients {user}"))[0]["cipher"].take()
}

fn the_sdks_change_to_aes_and_others_stay_on_chacha(io: &str) {
    let gateway = Gateway::start(io, PATIENT);
    let mut backend = sdk::linked(sdk::builder("oman", &[&gateway]), 1);
    let mut ann = sdk::player(&gateway, "ann");
    let handle = sdk::attached(&mut backend);
    let _bob = gateway.bare_client("bob", &[]);

    let mut successors = Vec::new();
    for kind in 0..3 {
        // It takes two records in each direction.
        let payload = vec![kind as u8; 100_000];
        ann.send("world", kind, &payload).unwrap();
        let Event::Message { payload: heard, .. } = sdk::next(&mut backend) else { panic!() };
        let mut batch = Batch::new();
        batch.send(handle, Message::reliable(kind, &heard));
        backend.flush(&mut batch).unwrap();
        assert!(sdk::hear_message(&mut ann) == (kind, payload));
        assert_eq!(cipher_of(&gateway, "ann"), best_cipher());
        assert_eq!(cipher_of(&gateway, "bob"), "chacha20-poly1305");
        successors.push(gateway.upgrade());
    }
    assert!(printed(gateway.ctl("clients ann")).contains(best_cipher()));
    let link_up = format!("link up backend=\"oman\" cipher=\"{}\"", best_cipher());
    eventually("the link's cipher is logged", || gateway.process.log().contains(&link_up));
}

fn an_upgrade_may_come_at_any_point_of_the_change(io: &str) {
    let gateway = Gateway::start(io, PATIENT);
    let mut backend = gateway.backend("oman");
    let mut ann =
        BareClient::handshake(Peer::dial(gateway.address()), &gateway.keys.public_key).unwrap();
    ann.inbound.expect_aes();

    // The gateway takes no bit that it does not know, and a message need not wait for the welcome.
    let mut frames = Vec::new();
    let token = gateway.token("ann", &[("world", "oman")]);
    FromClient::Hello { capabilities: capability::AES | 1 << 60, token: &token }
        .encode(&mut frames);
    frames.extend(BareClient::frame(0, 0, b"early"));
    ann.try_write(&frames).unwrap();
    let welcome = ann.next_frame().unwrap();
    let Ok(ToClient::Welcome { terms, .. }) = ToClient::decode(&welcome) else { panic!() };
    assert_eq!(terms.capabilities, if Portable::offers_aes() { capability::AES } else { 0 });
    let Heard::Attached { handle, .. } = backend.next() else { panic!() };
    assert_eq!(backend.next(), Heard::Message(handle, 0, b"early".into()));

    // The gateway has changed its direction, and the client has not.
    let mut successors = vec![gateway.upgrade()];
    backend.round_trip(&mut ann, 0, handle);
    if terms.capabilities != 0 {
        ann.cipher.agree_on_aes(NonZeroU32::MIN);
    }
    for kind in 1..4 {
        // Each record is followed by a mark, which the upgrade cuts in two.
        let records = ann.seal(&BareClient::frame(0, kind, b"up"));
        let (before, after) = records.split_at(records.len() - 9);
        ann.stream.write_all(before).unwrap();
        successors.push(gateway.upgrade());
        ann.stream.write_all(after).unwrap();
        assert_eq!(backend.next(), Heard::Message(handle, kind, b"up".into()));
    }
    backend.round_trip(&mut ann, 0, handle);
    let marks = ann.inbound.export().0.unwrap().aes().unwrap().marks;
    assert_eq!(marks, u64::from(Portable::offers_aes()));
}
