//! A client that joins a named channel late gets its last values first.

use std::time::Duration;

use fangate_backend::{Backend, Batch, FlushError, KeepError, Message, Rejection};

use crate::support::operator::{PATIENT, assert_fails, printed};
use crate::support::sdk::{attached, builder, hear_message, linked, player};
use crate::support::{Client, Gateway};

const HOUR: Duration = Duration::from_secs(3600);
/// The kind of the message that shows that no further value is on its way.
const END: u32 = 999;

fn kind(kind: u32) -> Message<'static> {
    Message::reliable(kind, b"")
}

/// Keeps a message of each kind under its key in `guild`.
fn keep(backend: &Backend, values: &[(&str, u32)]) {
    let mut batch = Batch::new();
    for &(key, number) in values {
        batch.keep("guild", key, HOUR, kind(number));
    }
    backend.flush(&mut batch).unwrap();
}

/// The kinds that a member of `guild` has been sent and has not read.
#[track_caller]
pub fn unread_kinds(gateway: &Gateway, client: &mut Client) -> Vec<u32> {
    printed(gateway.ctl(&format!("publish guild {END} end")));
    std::iter::repeat_with(|| client.next_kind()).take_while(|&kind| kind != END).collect()
}

/// The kinds that a user gets who logs in to `guild`.
#[track_caller]
pub fn kinds_at_login(gateway: &Gateway, user: &str) -> Vec<u32> {
    unread_kinds(gateway, &mut gateway.member(user, "guild"))
}

#[test]
fn a_join_brings_the_last_values_once_and_before_the_live_ones() {
    let gateway = Gateway::start("auto", "");
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let mut ada = player(&gateway, "ada");
    let handle = attached(&mut backend);
    keep(&backend, &[("topic", 1), ("score", 2), ("topic", 3), ("gone", 4)]);
    let mut batch = Batch::new();
    batch.forget("guild", "gone");
    batch.publish("guild", None, kind(5));
    batch.join("guild", [handle]);
    batch.keep("guild", "score", HOUR, kind(6));
    batch.join("guild", [handle]);
    batch.publish("guild", None, kind(7));
    backend.flush(&mut batch).unwrap();
    assert_eq!([(); 4].map(|()| hear_message(&mut ada).0), [2, 3, 6, 7]);
}

#[test]
fn a_login_brings_the_last_values_of_the_users_own_channel() {
    let gateway = Gateway::start("auto", "");
    printed(gateway.ctl("keep user/ada mail 8 hello --for 1h"));
    assert_eq!(kinds_at_login(&gateway, "ada"), [8]);
}

#[test]
fn a_value_is_freed_after_its_lifetime() {
    let gateway = Gateway::start("auto", "");
    printed(gateway.ctl("keep guild lasting 1 x --for 1h"));
    gateway.await_metric("last_value_bytes", 1..);
    let bytes = gateway.metric("last_value_bytes");
    printed(gateway.ctl("keep guild lasting 2 x --for 10ms"));
    gateway.await_metric("last_value_bytes", ..bytes);
    assert_eq!(kinds_at_login(&gateway, "ada"), [0; 0]);
}

#[test]
fn a_gateway_that_links_later_gets_the_values() {
    let east = Gateway::start("auto", "");
    let backend = linked(builder("oman", &[&east]), 1);
    keep(&backend, &[("topic", 1), ("score", 2), ("topic", 3)]);
    let west = east.sibling("");
    let mut early = west.member("ada", "guild");
    backend.set_gateways([east.backend_address(), west.backend_address()]).unwrap();
    assert_eq!([early.next_kind(), early.next_kind()], [2, 3]);
    assert_eq!(kinds_at_login(&west, "bob"), [2, 3]);
}

#[test]
fn a_link_that_returns_brings_only_what_its_gateway_has_missed() {
    let gateway = Gateway::start("auto", "");
    // Each of the two workers gets one member, whose messages show how far that worker has come.
    let mut members = ["ada", "cy"].map(|user| gateway.member(user, "guild"));
    let backend = linked(builder("oman", &[&gateway]), 1);
    keep(&backend, &[("topic", 1), ("gone", 2)]);
    for member in &mut members {
        assert_eq!([member.next_kind(), member.next_kind()], [1, 2]);
    }
    backend.set_gateways([""; 0]).unwrap();
    gateway.await_metric("links", 0..=0);
    let mut batch = Batch::new();
    batch.forget("guild", "gone");
    batch.keep("guild", "score", HOUR, kind(3));
    backend.flush(&mut batch).unwrap();
    backend.set_gateways([gateway.backend_address()]).unwrap();
    for member in &mut members {
        assert_eq!(member.next_kind(), 3);
    }
    assert_eq!(kinds_at_login(&gateway, "bob"), [1, 3]);
}

#[test]
fn values_outlast_their_backend_and_a_live_upgrade() {
    let gateway = Gateway::start("auto", PATIENT);
    let backend = linked(builder("oman", &[&gateway]), 1);
    keep(&backend, &[("topic", 1), ("score", 2)]);
    assert!(backend.shutdown(HOUR));
    let _successor = gateway.upgrade();
    assert_eq!(kinds_at_login(&gateway, "ada"), [1, 2]);
}

#[test]
fn a_value_beyond_a_channels_limit_is_rejected_and_the_rest_of_its_batch_goes() {
    let gateway = Gateway::start("auto", "");
    let mut ada = gateway.member("ada", "guild");
    let backend = linked(builder("oman", &[&gateway]), 1);
    let mut batch = Batch::new();
    for number in 0..5 {
        batch.keep("guild", &number.to_string(), HOUR, Message::reliable(number, &[0; 60 << 10]));
    }
    batch.keep("guild", "small", HOUR, kind(5));
    let Err(FlushError::Rejected { count: 1, first, .. }) = backend.flush(&mut batch) else {
        panic!("exactly one value is beyond the limit")
    };
    assert_eq!(first, Rejection::NotKept(KeepError::ChannelFull));
    assert_eq!([(); 5].map(|()| ada.next_kind()), [0, 1, 2, 3, 5]);
    assert_eq!(kinds_at_login(&gateway, "bob"), [0, 1, 2, 3, 5]);
}

#[test]
fn a_value_that_others_have_left_no_room_for_is_published_and_its_old_one_goes() {
    let gateway = Gateway::start("auto", "");
    let large = "x".repeat(60 << 10);
    for number in 0..4 {
        printed(gateway.ctl(&format!("keep guild {number} {number} {large} --for 1h")));
    }
    let mut ada = gateway.member("ada", "guild");
    let backend = linked(builder("oman", &[&gateway]), 1);
    let mut batch = Batch::new();
    batch.keep("guild", "topic", HOUR, kind(4));
    batch.keep("guild", "topic", HOUR, Message::reliable(5, large.as_bytes()));
    backend.flush(&mut batch).unwrap();
    assert_eq!([(); 6].map(|()| ada.next_kind()), [0, 1, 2, 3, 4, 5]);
    gateway.await_metric("unkept_values_total", 1..=1);
    assert_eq!(kinds_at_login(&gateway, "bob"), [0, 1, 2, 3]);
    assert_fails(gateway.ctl(&format!("keep guild more 6 {large} --for 1h")), &["more", "262144"]);
}

#[test]
fn an_operator_forgets_a_value() {
    let gateway = Gateway::start("auto", "");
    printed(gateway.ctl("keep guild topic 1 x --for 1h"));
    printed(gateway.ctl("keep guild score 2 x --for 1h"));
    printed(gateway.ctl("forget guild topic"));
    assert_eq!(kinds_at_login(&gateway, "ada"), [2]);
}

#[test]
fn an_operator_is_told_of_a_lifetime_that_is_too_long() {
    let gateway = Gateway::start("auto", "");
    assert_fails(gateway.ctl("keep guild topic 1 x --for 31d"), &["topic", "30 days"]);
}
