//! One worker whose clients are each in a thousand channels of their own.

use std::sync::Arc;

use fangate_gateway_core::{
    Action, ChannelSurvey, Counter, Limits, Moment, Node, Worker, WorkerMail, WorkerSecret,
};
use fangate_wire::Reason;

const LINK: u32 = 1;
const CLIENTS: u32 = 50;
const CHANNELS_EACH: u32 = 1000;

/// A snapshot of version 2, written out here so that it does not depend on the gateway's records.
fn snapshot(clients: u32) -> Vec<u8> {
    let none = None::<()>;
    let empty: &[()] = &[];
    let links = vec![(LINK, "oman", u64::from(clients), empty)];
    let records = (0..clients).map(|slot| {
        let connection = Some((none, empty, empty, empty, 0_u64));
        let address = std::net::SocketAddr::from(([192, 0, 2, 1], 1));
        let attachment = Some((LINK, u64::from(slot) + 1));
        let routes = vec![(("world", "oman", none), attachment, none, empty)];
        (
            slot,
            connection,
            u64::from(slot),
            0_u64,
            address,
            slot.to_string(),
            "",
            routes,
            empty,
            none,
        )
    });
    let channels = (0..clients * CHANNELS_EACH).map(|number| {
        let named = 1_u32;
        ((named, format!("channel/{number}")), vec![(number / CHANNELS_EACH, 1_u32)])
    });
    let worker = (0_u32, 1_u32, links, records.collect::<Vec<_>>(), channels.collect::<Vec<_>>());
    let capabilities = (vec![0_u64], vec![0_u64; clients as usize]);
    let resumption = ([0_u8; 32], empty, empty);
    let fallbacks = empty;
    let parts = (worker, capabilities, resumption, fallbacks);
    postcard::to_extend(&parts, b"FGSN\0\x02".to_vec()).unwrap()
}

#[test]
fn long_work_is_done_in_slices() {
    let limits = crate::world::limits(&mut fastrand::Rng::with_seed(0), None);
    let limits = Limits { workers: 1, memory_budget: 1 << 30, ..limits };
    let mut worker = Worker::new(0, Arc::new(limits), WorkerSecret([0; 32]));
    let now = Moment::START;
    worker.restore(now, &snapshot(CLIENTS)).unwrap();
    assert_eq!(worker.counters()[Counter::Memberships], u64::from(CLIENTS * CHANNELS_EACH));

    let mut survey = ChannelSurvey::new(1000);
    worker.continue_survey(&mut survey);
    assert!(!survey.is_done(), "a slice of a survey is too long");
    while !survey.is_done() {
        worker.continue_survey(&mut survey);
    }
    assert_eq!(survey.into_names().count(), 1000);

    worker.handle_mail(now, WorkerMail::LinkDown(LINK, Reason::LINK_LOST));
    loop {
        let before = worker.counters()[Counter::Memberships];
        let deadline = worker.advance(now);
        assert!(before - worker.counters()[Counter::Memberships] < 10_000, "a turn is too long");
        while let Some(action) = worker.poll_action() {
            if let Action::Send(id, buffer) = action {
                worker.handle_sent(now, id, buffer);
            }
        }
        if deadline > now {
            break;
        }
    }
    assert_eq!(worker.counters()[Counter::Memberships], 0);
}
