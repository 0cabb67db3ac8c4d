//! Claims decide which of two backends has a name.

use fangate_backend::{Backend, Builder, Event, NameClaim, Reason};

use crate::support::Gateway;
use crate::support::sdk::{builder, linked, next};

fn claiming(gateway: &Gateway, authority: u64, epoch: u64) -> Builder {
    builder("oman", &[gateway]).claim(NameClaim { authority, epoch })
}

/// The next event ends a link or a dial for this reason, and another dial follows.
#[track_caller]
fn expect_redial_after(backend: &mut Backend, expected: Reason) {
    match next(backend) {
        Event::LinkDown { reason, retrying: true, .. } => assert_eq!(reason, expected),
        other => panic!("expected {expected} and a redial, heard {other:?}"),
    }
}

#[test]
fn a_higher_epoch_takes_the_name_without_a_takeover() {
    let gateway = Gateway::start("auto", "");
    let mut old = linked(claiming(&gateway, 7, 1), 1);
    let _new = linked(claiming(&gateway, 7, 2), 1);
    expect_redial_after(&mut old, Reason::REPLACED);
    expect_redial_after(&mut old, Reason::NAME_IN_USE);
}

#[test]
fn a_lower_epoch_is_refused_even_if_it_asks_for_a_takeover() {
    let gateway = Gateway::start("auto", "");
    let _new = linked(claiming(&gateway, 7, 2), 1);
    let mut old = claiming(&gateway, 7, 1).takeover(true).start().unwrap();
    expect_redial_after(&mut old, Reason::NAME_IN_USE);
}

#[test]
fn an_epoch_is_forgotten_with_its_link() {
    let gateway = Gateway::start("auto", "");
    drop(linked(claiming(&gateway, 7, 9), 1));
    gateway.await_metric("links", ..=0);
    linked(claiming(&gateway, 7, 1), 1);
}

#[test]
fn an_equal_epoch_replaces_a_link_once_and_the_two_do_not_take_turns() {
    let gateway = Gateway::start("auto", "");
    let mut first = linked(claiming(&gateway, 7, 1), 1);
    let _second = linked(claiming(&gateway, 7, 1), 1);
    expect_redial_after(&mut first, Reason::REPLACED);
    expect_redial_after(&mut first, Reason::NAME_IN_USE);
}

#[test]
fn a_claim_of_another_authority_is_refused_even_if_it_asks_for_a_takeover() {
    let gateway = Gateway::start("auto", "");
    let _holder = linked(claiming(&gateway, 7, 5), 1);
    let mut higher = claiming(&gateway, 8, 9).takeover(true).start().unwrap();
    expect_redial_after(&mut higher, Reason::NAME_IN_USE);
}

#[test]
fn a_claim_outlasts_a_live_upgrade() {
    let gateway = Gateway::start("auto", "");
    let _new = linked(claiming(&gateway, 7, 2), 1);
    let _successor = gateway.upgrade();
    let mut old = claiming(&gateway, 7, 1).takeover(true).start().unwrap();
    expect_redial_after(&mut old, Reason::NAME_IN_USE);
}
