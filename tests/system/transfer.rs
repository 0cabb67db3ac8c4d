//! A route moves between backends, and exactly one of them has the client afterwards.

use fangate_wire::Reason;
use fangate_wire::link::FromBackend::{AcceptTransfer, RefuseTransfer, Transfer};
use fangate_wire::link::{Cause, Message};

use crate::support::{Backend, Client, Gateway, Got, Heard};

on_both_drivers!(
    held_messages_and_the_state_go_to_the_target,
    the_source_keeps_the_client_if_the_target_refuses_or_is_absent_or_dies,
    a_late_acceptance_is_cancelled,
    a_client_that_leaves_midway_is_detached_and_cancelled,
    a_transfer_outlives_its_source,
    a_source_that_dies_with_messages_unread_is_reported,
    the_route_goes_down_if_both_fail,
    the_last_route_beats_the_token_for_a_while,
);

/// A transfer from `oman` that `basra` has been offered, and a message that the client sent meanwhile.
struct Midway {
    gateway: Gateway,
    source: Backend,
    target: Backend,
    client: Client,
    handle: u64,
    offer: u64,
}

impl Midway {
    fn new(io: &str, flags: &str) -> Self {
        let gateway = Gateway::start(io, flags);
        let (mut source, mut target) = (gateway.backend("oman"), gateway.backend("basra"));
        let (mut client, handle) = gateway.player("ann", &mut source);
        source.join("oman-only", &[handle]);
        source.command(&[Transfer { handle, address: "basra/harbour", state: b"health" }]);
        let Heard::Offered(offer, state) = target.next() else { panic!("no offer") };
        assert_eq!(state, b"health");
        client.send(0, 1, b"held");
        gateway.await_metric("client_messages_total", 1..);
        Self { gateway, source, target, client, handle, offer }
    }

    fn accept(&mut self) {
        self.target.command(&[AcceptTransfer { handle: self.offer }]);
        let Heard::Attached { handle, cause, instance, state, .. } = self.target.next() else {
            panic!("not attached")
        };
        assert_eq!(
            (handle, cause, &*instance, &*state),
            (self.offer, Cause::Transfer, "harbour", &b"health"[..])
        );
        assert_eq!(self.target.next(), Heard::Message(self.offer, 1, b"held".into()));
    }

    fn expect_kept(&mut self, reason: Reason, detail: &str) {
        assert_eq!(self.source.next(), Heard::TransferFailed(self.handle, reason, detail.into()));
        assert_eq!(self.source.next(), Heard::Message(self.handle, 1, b"held".into()));
        self.source.round_trip(&mut self.client, 0, self.handle);
    }

    fn cut(&self, backend: &Backend) {
        backend.stream.shutdown(std::net::Shutdown::Both).unwrap();
        self.gateway.await_metric("links", ..=1);
    }
}

fn held_messages_and_the_state_go_to_the_target(io: &str) {
    let mut midway = Midway::new(io, "");
    midway.source.send(midway.handle, 2, b"");
    midway.source.command(&[Transfer { handle: midway.handle, address: "basra", state: b"" }]);
    assert_eq!(
        midway.source.next(),
        Heard::TransferFailed(midway.handle, Reason::TRANSFER_IN_PROGRESS, "".into())
    );
    midway.accept();
    let Midway { mut source, mut target, mut client, handle, offer, gateway: _gateway } = midway;
    assert_eq!(source.next(), Heard::Detached(handle, Reason::TRANSFERRED));
    source.send(handle, 3, b"");
    source.publish("oman-only", Message::reliable(4, b""));
    source.publish("user/ann", Message::reliable(5, b""));
    assert_eq!(
        (client.next_kind(), client.next(), client.next_kind()),
        (2, Got::Transferred(0), 5)
    );
    target.round_trip(&mut client, 0, offer);
}

fn the_source_keeps_the_client_if_the_target_refuses_or_is_absent_or_dies(io: &str) {
    let mut midway = Midway::new(io, "");
    midway.target.command(&[RefuseTransfer { handle: midway.offer, detail: "full" }]);
    midway.expect_kept(Reason::TRANSFER_REFUSED, "full");
    for address in ["nowhere", "not a name"] {
        midway.source.command(&[Transfer { handle: midway.handle, address, state: b"" }]);
        assert_eq!(
            midway.source.next(),
            Heard::TransferFailed(midway.handle, Reason::BACKEND_ABSENT, "".into())
        );
    }

    let mut midway = Midway::new(io, "");
    midway.cut(&midway.target);
    midway.expect_kept(Reason::LINK_LOST, "");
}

fn a_late_acceptance_is_cancelled(io: &str) {
    let mut midway = Midway::new(io, "--transfer-timeout 50ms");
    // The held message and the timeout race, so they may come in either order.
    let heard = [midway.source.next(), midway.source.next()];
    assert!(heard.contains(&Heard::TransferFailed(
        midway.handle,
        Reason::TRANSFER_TIMEOUT,
        "".into()
    )));
    assert!(heard.contains(&Heard::Message(midway.handle, 1, b"held".into())));
    midway.target.command(&[AcceptTransfer { handle: midway.offer }]);
    assert_eq!(midway.target.next(), Heard::Cancelled(midway.offer));
    midway.gateway.await_metric("dead_handles_total", 1..);
    midway.source.round_trip(&mut midway.client, 0, midway.handle);
}

fn a_client_that_leaves_midway_is_detached_and_cancelled(io: &str) {
    let Midway { gateway, mut source, mut target, client, handle, offer } = Midway::new(io, "");
    drop(client);
    assert_eq!(source.next(), Heard::Message(handle, 1, b"held".into()));
    assert_eq!(source.next(), Heard::Detached(handle, Reason::NORMAL));
    assert_eq!(target.next(), Heard::Cancelled(offer));
    gateway.player("ann", &mut source);
}

fn a_transfer_outlives_its_source(io: &str) {
    let mut midway = Midway::new(io, "");
    midway.cut(&midway.source);
    midway.target.command(&[AcceptTransfer { handle: midway.offer }]);
    assert_eq!(midway.target.expect_attached(Cause::Transfer), midway.offer);
    assert_eq!([(); 3].map(|()| midway.client.next()), TRANSFERRED_FROM_A_LOST_SOURCE);
    // The client sends again what it sent before the route went down, so the held message is not delivered too.
    midway.target.round_trip(&mut midway.client, 0, midway.offer);
}

const TRANSFERRED_FROM_A_LOST_SOURCE: [Got; 3] =
    [Got::Transferred(0), Got::RouteDown(0, Reason::LINK_LOST), Got::RouteUp(0)];

fn a_source_that_dies_with_messages_unread_is_reported(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut source = gateway.backend("oman");
    let mut target = gateway.backend("basra");
    let (mut client, handle) = gateway.player("ann", &mut source);
    client.send(0, 1, b"never read");
    gateway.await_metric("client_messages_total", 1..);
    source.command(&[Transfer { handle, address: "basra", state: b"" }]);
    let Heard::Offered(offer, _) = target.next() else { panic!("no offer") };
    drop(source);
    gateway.await_metric("links", ..=1);
    target.command(&[AcceptTransfer { handle: offer }]);
    assert_eq!(target.expect_attached(Cause::Transfer), offer);
    for expected in TRANSFERRED_FROM_A_LOST_SOURCE {
        assert_eq!(client.next(), expected);
    }
    target.round_trip(&mut client, 0, offer);
}

fn the_route_goes_down_if_both_fail(io: &str) {
    let mut midway = Midway::new(io, "");
    midway.cut(&midway.source);
    let mut restarted = midway.gateway.backend("oman");
    midway.target.command(&[RefuseTransfer { handle: midway.offer, detail: "" }]);
    assert_eq!(
        [midway.client.next(), midway.client.next()],
        [Got::RouteDown(0, Reason::LINK_LOST), Got::RouteUp(0)]
    );
    restarted.expect_attached(Cause::Reattach);
}

fn the_last_route_beats_the_token_for_a_while(io: &str) {
    for (memory, is_remembered) in [("1h", true), ("0s", false)] {
        let mut midway = Midway::new(io, &format!("--route-memory {memory}"));
        midway.accept();
        let _again = midway.gateway.client("ann", &[("world", "oman")]);
        assert_eq!(midway.source.next(), Heard::Detached(midway.handle, Reason::TRANSFERRED));
        assert_eq!(midway.target.next(), Heard::Detached(midway.offer, Reason::REPLACED));
        if is_remembered { midway.target } else { midway.source }.expect_attached(Cause::Login);
    }
}
