//! Each command and event of the current SDKs, through the released gateway. The release's own
//! stories cover the other direction.

use fangate_backend::{Backend, Batch, Channel, Event, Handle, Message, Reason};
use fangate_client::{Client, Event as ClientEvent};

use super::program::Side;
use super::site::{Gateway, Site};
use crate::support::sdk::{attached, down_for_good, hear, hear_message, linked, next};

with_a_release!(
    messages_and_channels_reach_whom_they_should,
    kicks_carry_their_reason,
    transfers_are_refused_cancelled_and_accepted,
    a_takeover_and_a_drain_are_heard,
);

fn enter(gateway: &Gateway, backend: &mut Backend, user: &str) -> (Client, Handle) {
    (gateway.client(user), attached(backend))
}

fn flush(backend: &Backend, fill: impl FnOnce(&mut Batch)) {
    let mut batch = Batch::new();
    fill(&mut batch);
    backend.flush(&mut batch).unwrap();
}

#[track_caller]
fn assert_detached(backend: &mut Backend, expected: Reason) {
    match next(backend) {
        Event::Detached { reason, .. } => assert_eq!(reason, expected),
        other => panic!("expected a detach, heard {other:?}"),
    }
}

fn messages_and_channels_reach_whom_they_should() {
    let site = Site::new();
    let gateway = site.gateway(Side::Released, "");
    let mut oman = gateway.backend("oman");
    let (mut ann, ann_handle) = enter(&gateway, &mut oman, "ann");
    let (mut bob, bob_handle) = enter(&gateway, &mut oman, "bob");
    let both = [ann_handle, bob_handle];

    // It takes several records, in each direction.
    let large: Vec<u8> = (0..=u8::MAX).cycle().take(100_000).collect();
    ann.send("world", 1, &large).unwrap();
    let payload = large.clone().into();
    assert!(next(&mut oman) == Event::Message { handle: ann_handle, kind: 1, payload });
    flush(&oman, |batch| batch.send(ann_handle, Message::reliable(1, &large)));
    assert!(hear_message(&mut ann) == (1, large));

    for channel in [Channel::Private(7), Channel::Named("guild")] {
        flush(&oman, |batch| {
            batch.join(channel, both);
            batch.publish(channel, None, Message::droppable(2, b""));
            batch.publish(channel, Some(ann_handle), Message::latest(9, 3, b""));
            batch.leave(channel, [bob_handle]);
            batch.publish(channel, None, Message::reliable(4, b""));
            batch.close_channel(channel);
            batch.publish(channel, None, Message::reliable(5, b""));
            batch.multicast(both, Message::reliable(6, b""));
        });
        assert_eq!([(); 3].map(|()| hear_message(&mut ann).0), [2, 4, 6]);
        assert_eq!([(); 3].map(|()| hear_message(&mut bob).0), [2, 3, 6]);
    }
}

fn kicks_carry_their_reason() {
    let site = Site::new();
    let gateway = site.gateway(Side::Released, "");
    let mut oman = gateway.backend("oman");
    let (mut ann, handle) = enter(&gateway, &mut oman, "ann");
    let (mut bob, _) = enter(&gateway, &mut oman, "bob");
    flush(&oman, |batch| {
        batch.kick(handle, Reason::KICKED, "by handle");
        batch.kick_user("bob", Reason::KICKED, "by name");
    });
    for (client, detail) in [(&mut ann, "by handle"), (&mut bob, "by name")] {
        let ending = hear(client);
        let ClientEvent::Closed(closed) = ending else {
            panic!("expected a close, heard {ending:?}")
        };
        assert_eq!((closed.reason, closed.detail.as_str()), (Reason::KICKED, detail));
        assert_detached(&mut oman, Reason::KICKED);
    }
}

fn transfers_are_refused_cancelled_and_accepted() {
    let site = Site::new();
    let gateway = site.gateway(Side::Released, "");
    let mut oman = gateway.backend("oman");
    let mut basra = gateway.backend("basra");
    let offer = |handle, oman: &Backend, basra: &mut Backend| {
        flush(oman, |batch| batch.transfer(handle, "basra/7", b"state"));
        let Event::TransferOffered(offer) = next(basra) else { panic!("expected an offer") };
        assert_eq!((offer.instance.as_str(), &offer.state[..]), ("7", &b"state"[..]));
        offer.handle
    };

    let (mut ann, handle) = enter(&gateway, &mut oman, "ann");
    let offered = offer(handle, &oman, &mut basra);
    flush(&basra, |batch| batch.refuse_transfer(offered, "full"));
    assert!(matches!(next(&mut oman), Event::TransferFailed { detail, .. } if detail == "full"));

    let offered = offer(handle, &oman, &mut basra);
    flush(&basra, |batch| batch.accept_transfer(offered));
    assert_eq!(attached(&mut basra), offered);
    assert_detached(&mut oman, Reason::TRANSFERRED);
    assert!(matches!(hear(&mut ann), ClientEvent::Transferred { route, .. } if route == "world"));

    let (bob, handle) = enter(&gateway, &mut oman, "bob");
    let offered = offer(handle, &oman, &mut basra);
    drop(bob);
    assert_eq!(next(&mut basra), Event::transfer_cancelled(offered));
}

fn a_takeover_and_a_drain_are_heard() {
    let site = Site::new();
    let gateway = site.gateway(Side::Released, "--drain-timeout 5m");
    let mut replaced = gateway.backend("oman");
    let (mut ann, _) = enter(&gateway, &mut replaced, "ann");

    let mut oman = linked(gateway.backend_builder("oman").takeover(true), 1);
    assert_detached(&mut replaced, Reason::LINK_LOST);
    down_for_good(&mut replaced, Reason::REPLACED);
    attached(&mut oman);
    assert!(matches!(hear(&mut ann), ClientEvent::RouteDown { route, .. } if route == "world"));
    assert!(matches!(hear(&mut ann), ClientEvent::RouteUp { route, .. } if route == "world"));

    gateway.ctl(Side::Current, "drain");
    assert!(matches!(hear(&mut ann), ClientEvent::GoAway { .. }));
    assert!(matches!(next(&mut oman), Event::GoAway { .. }));
}
