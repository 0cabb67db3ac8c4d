//! A backend on the SDK that stops takes no transferred client's state with it.

use fangate_backend::{Batch, Event};
use fangate_wire::Reason;
use fangate_wire::link::Cause;
use fangate_wire::link::FromBackend::{AcceptTransfer, RefuseTransfer, Transfer};

use crate::support::sdk::{self, builder, linked};
use crate::support::{Backend, Client, Gateway, Heard, PATIENCE};

/// Ann is in `oman/harbour`, and `basra` has been offered her.
struct Offered {
    oman: Backend,
    basra: fangate_backend::Backend,
    handle: u64,
    offer: fangate_backend::Handle,
    _ann: Client,
    _gateway: Gateway,
}

impl Offered {
    fn new() -> Self {
        let gateway = Gateway::start("auto", "");
        let mut oman = gateway.backend("oman");
        let mut basra = linked(builder("basra", &[&gateway]), 1);
        let ann = gateway.client("ann", &[("world", "oman/harbour")]);
        let handle = oman.expect_attached(Cause::Login);
        oman.command(&[Transfer { handle, address: "basra", state: b"gold" }]);
        let Event::TransferOffered(offer) = sdk::next(&mut basra) else { panic!("no offer") };
        Self { oman, basra, handle, offer: offer.handle, _ann: ann, _gateway: gateway }
    }

    fn accept(&self) {
        let mut batch = Batch::new();
        batch.accept_transfer(self.offer);
        self.basra.flush(&mut batch).unwrap();
    }
}

/// The handle under which the source is offered its client again.
fn expect_offer_back(oman: &mut Backend, handle: u64) -> u64 {
    assert_eq!(oman.next(), Heard::Detached(handle, Reason::TRANSFERRED));
    let Heard::Offered(offer, _) = oman.next() else { panic!("she was not offered back") };
    offer
}

#[test]
fn a_client_that_was_accepted_and_never_taken_goes_back_with_its_state() {
    let mut story = Offered::new();
    story.accept();
    let stopping = std::thread::spawn(|| story.basra.shutdown(PATIENCE));
    let offer = expect_offer_back(&mut story.oman, story.handle);
    story.oman.command(&[AcceptTransfer { handle: offer }]);
    let Heard::Attached { instance, state, .. } = story.oman.next() else { panic!("not attached") };
    assert_eq!((&*instance, &*state), ("harbour", &b"gold"[..]));
    assert!(stopping.join().unwrap());
}

#[test]
fn a_shutdown_says_so_if_the_source_does_not_take_its_client_back() {
    let mut story = Offered::new();
    story.accept();
    let stopping = std::thread::spawn(|| story.basra.shutdown(PATIENCE));
    let offer = expect_offer_back(&mut story.oman, story.handle);
    story.oman.command(&[RefuseTransfer { handle: offer, detail: "full" }]);
    assert!(!stopping.join().unwrap());
}

#[test]
fn an_offer_that_was_not_answered_is_refused() {
    let mut story = Offered::new();
    drop(story.basra);
    let Heard::TransferFailed(_, reason, _) = story.oman.next() else { panic!("it did not fail") };
    assert_eq!(reason, Reason::TRANSFER_REFUSED);
}

#[test]
fn a_client_that_the_caller_has_taken_is_not_sent_back() {
    let mut story = Offered::new();
    story.accept();
    sdk::attached(&mut story.basra);
    // The source reads nothing, so a transfer back could not end well.
    assert!(story.basra.shutdown(PATIENCE));
}
