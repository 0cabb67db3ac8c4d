//! The parts without I/O, against a model of a gateway.

use std::collections::{BTreeMap, BTreeSet};

use fangate_wire::Inbound;
use fangate_wire::link::{self, FromBackend, ToBackend};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::kept_values::{KeptValues, Stamps};
use crate::limits::{Limits, Rejections, Unanswered};
use crate::roster::Roster;
use crate::*;

const LINKS: [LinkId; 3] = [LinkId::new(1), LinkId::new(2), LinkId::new(3)];
pub(crate) const LIMITS: Limits = Limits {
    max_frame_bytes: 200,
    max_name_bytes: 16,
    takes_waits: true,
    has_presence: true,
    has_last_values: true,
};

fn each_command(frames: &[u8], max_frame_bytes: usize, mut each: impl FnMut(FromBackend<'_>)) {
    let mut inbound: Inbound = Inbound::new(None, max_frame_bytes);
    inbound.push(frames);
    while let Some(frame) = inbound.next_frame().unwrap() {
        each(FromBackend::decode(frame).unwrap());
    }
    assert_eq!(inbound.buffered(), 0);
}

/// One private channel on each link.
#[derive(Default)]
struct Gateways(BTreeMap<LinkId, BTreeSet<u64>>);

impl Gateways {
    /// Applies a batch, and returns the clients that received a publish.
    fn apply(&mut self, batch: &mut Batch) -> Vec<Handle> {
        let mut recipients = Vec::new();
        for link in LINKS {
            let members = self.0.entry(link).or_default();
            each_command(batch.encoded(link), usize::MAX, |command| match command {
                FromBackend::Join { mut handles, .. } => {
                    assert!(handles.all(|new| members.insert(new)))
                }
                FromBackend::Leave { mut handles, .. } => {
                    assert!(handles.all(|old| members.remove(&old)))
                }
                FromBackend::CloseChannel(_) => assert!(!std::mem::take(members).is_empty()),
                FromBackend::Publish { except, .. } => {
                    assert!(!members.is_empty(), "a publish crossed a link for nobody");
                    let others = members.iter().filter(|&&number| Some(number) != except);
                    recipients.extend(others.map(|&number| Handle::new(link, number)));
                }
                other => panic!("{other:?}"),
            });
        }
        batch.clear();
        recipients
    }
}

fn operations() -> impl Strategy<Value = Vec<(u8, Handle)>> {
    let handle = (0..3usize, 1..5u64).prop_map(|(link, number)| Handle::new(LINKS[link], number));
    prop::collection::vec((0..12u8, handle), 0..80)
}

fn add_command(batch: &mut Batch, (operation, handle): (u8, Handle)) {
    let message = Message::reliable(operation.into(), b"x");
    match operation % 6 {
        0 => batch.send(handle, message),
        1 => batch.publish("world", None, message),
        2 => batch.publish("world", Some(handle), message),
        3 => batch.multicast([handle, Handle::new(LINKS[0], 9)], message),
        4 => batch.join("world", [handle]),
        _ => batch.close_channel("world"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_lazy_channel_reaches_exactly_its_members(operations in operations(), is_eager: bool) {
        let mut channel = if is_eager { LazyChannel::eager(7) } else { LazyChannel::new(7) };
        let (mut wanted, mut batch, mut gateways) = (BTreeSet::new(), Batch::new(), Gateways::default());
        for (operation, handle) in operations {
            match operation {
                0..5 => assert_eq!(channel.insert(handle), wanted.insert(handle)),
                5..9 => assert_eq!(channel.remove(handle), wanted.remove(&handle)),
                9..11 => {
                    channel.publish(&mut batch, Some(handle), Message::reliable(1, b""));
                    let others: Vec<_> = wanted.iter().copied().filter(|&other| other != handle).collect();
                    assert_eq!(gateways.apply(&mut batch), others);
                }
                _ => {
                    channel.close(&mut batch);
                    wanted.clear();
                    gateways.apply(&mut batch);
                }
            }
            channel.end_tick(&mut batch);
            assert!(if is_eager { channel.is_synced() } else { batch.is_empty() });
            assert!(channel.members().eq(wanted.iter().copied()));
            assert_eq!((channel.len(), channel.contains(handle)), (wanted.len(), wanted.contains(&handle)));
        }
    }

    #[test]
    fn appending_batches_equals_writing_each_command_in_turn(operations in operations(), size in 1..9usize) {
        let (mut merged, mut part) = (Batch::new(), Batch::new());
        for chunk in operations.chunks(size) {
            chunk.iter().for_each(|&operation| add_command(&mut part, operation));
            merged.append(&mut part);
            assert!(part.is_empty());
        }
        for link in LINKS {
            let alone = operations.iter().flat_map(|&operation| {
                let mut batch = Batch::new();
                add_command(&mut batch, operation);
                batch.encoded(link).to_vec()
            });
            assert_eq!(merged.encoded(link), alone.collect::<Vec<_>>());
        }
    }
}

#[test]
fn an_empty_batch_and_channel_own_no_memory() {
    assert_eq!((Batch::new().heap_bytes(), LazyChannel::new(1).heap_bytes()), (0, 0));
}

#[test]
fn a_large_batch_reaches_an_empty_queue_without_a_copy_and_a_full_one_in_order() {
    let large = |byte| {
        let mut batch = Batch::new();
        batch.send(Handle::new(LINKS[0], 1), Message::reliable(1, &[byte; 20_000]));
        batch
    };
    let mut first = large(1);
    let written_at = first.encoded(LINKS[0]).as_ptr();
    let mut joined = Batch::new();
    joined.append(&mut first);
    assert!(first.is_empty());
    let mut queued = Vec::new();
    joined.hand_over(LINKS[0], &mut queued);
    assert_eq!(queued.as_ptr(), written_at);
    large(2).hand_over(LINKS[0], &mut queued);
    assert!(queued == [large(1).encoded(LINKS[0]), large(2).encoded(LINKS[0])].concat());
}

#[test]
fn a_gateway_that_knows_no_waits_gets_the_messages_without_them() {
    let client = Handle::new(LINKS[0], 1);
    let message = Message::latest(7, 1, b"moved");
    let mut batch = Batch::new();
    batch.send(client, message.may_wait(std::time::Duration::from_millis(36)));
    batch.hurry([client]);
    let limits = Limits { takes_waits: false, ..LIMITS };
    assert!(batch.fits_without_decoding(LIMITS) && !batch.fits_without_decoding(limits));

    let mut fitted = Vec::new();
    limits.fit(
        batch.encoded(LINKS[0]),
        &Stamps::default(),
        &mut fitted,
        &mut Rejections::default(),
    );
    let mut plain = Batch::new();
    plain.send(client, message);
    assert_eq!(fitted, plain.encoded(LINKS[0]));
}

#[test]
fn a_long_handle_list_is_split_and_keeps_every_entry() {
    let (mut batch, mut fitted, mut rejections) = (Batch::new(), Vec::new(), Rejections::default());
    let handles = (1..=1000).chain([5]).map(|number| Handle::new(LINKS[0], number));
    batch.multicast(handles, Message::reliable(1, &[0; 150]));
    assert!(!batch.fits_without_decoding(LIMITS));
    LIMITS.fit(batch.encoded(LINKS[0]), &Stamps::default(), &mut fitted, &mut rejections);
    let mut listed = Vec::new();
    each_command(&fitted, LIMITS.max_frame_bytes, |command| match command {
        FromBackend::Multicast { handles, message } if message.payload.len() == 150 => {
            listed.extend(handles)
        }
        other => panic!("{other:?}"),
    });
    assert_eq!((listed, rejections.into_result()), ((1..=1000).chain([5]).collect(), Ok(())));
}

#[test]
fn each_command_that_would_end_a_link_is_left_out_and_named() {
    let handle = Handle::new(LINKS[0], 1);
    let rejection_of = |write: &dyn Fn(&mut Batch)| {
        let (mut batch, mut fitted, mut rejections) =
            (Batch::new(), Vec::new(), Rejections::default());
        write(&mut batch);
        assert!(!batch.fits_without_decoding(LIMITS));
        LIMITS.fit(batch.encoded(LINKS[0]), &Stamps::default(), &mut fitted, &mut rejections);
        match rejections.into_result() {
            Err(FlushError::Rejected { count: 1, first }) if fitted.is_empty() => first,
            other => panic!("{other:?}"),
        }
    };
    let too_large = rejection_of(&|batch| batch.send(handle, Message::reliable(1, &[0; 197])));
    assert_eq!(too_large, Rejection::TooLarge { bytes: 201, limit: 200 });
    let long_name = rejection_of(&|batch| batch.join(&"x".repeat(17), [handle]));
    assert_eq!(long_name, Rejection::BadName { bytes: 17, limit: 16 });
    assert_eq!(
        rejection_of(&|batch| batch.close_channel("")),
        Rejection::BadName { bytes: 0, limit: 16 }
    );
    assert_eq!(rejection_of(&|batch| batch.transfer(handle, "no good", b"")), Rejection::BadTarget);
    let reason = Reason::TOO_SLOW;
    assert_eq!(rejection_of(&|batch| batch.kick(handle, reason, "")), Rejection::BadReason(reason));
}

fn ada(handle: u64) -> link::Attachment<'static> {
    let (address, cause) = (([127, 0, 0, 1], 1).into(), Cause::Login);
    link::Attachment {
        login_time_ms: 0,
        source: "",
        handle,
        cause,
        user: "ada",
        route: "",
        instance: "",
        address,
        data: "",
        state: b"",
    }
}

#[test]
fn a_second_gateway_replaces_every_route_on_the_first_exactly_once() {
    let mut roster = Roster::default();
    roster.handle_frame(LINKS[0], ToBackend::Attached(ada(1)));
    roster.handle_frame(LINKS[0], ToBackend::Attached(ada(2)));
    assert_eq!((roster.events.drain(..).count(), roster.commands.is_empty()), (2, true));
    roster.handle_frame(LINKS[1], ToBackend::Attached(ada(1)));
    roster.handle_frame(LINKS[0], ToBackend::Message { handle: 1, kind: 0, payload: b"late" });
    roster.handle_frame(LINKS[0], ToBackend::Detached { handle: 1, reason: Reason::REPLACED });
    roster.lose_link(LINKS[0]);
    let replaced = [1, 2].map(|number| Event::Detached {
        handle: Handle::new(LINKS[0], number),
        reason: Reason::REPLACED,
        origin: Origin::Sdk,
    });
    assert_eq!(roster.events[..2], replaced);
    assert!(matches!(&roster.events[2..], [Event::Attached(_)]));
    assert_eq!(roster.commands.links().collect::<Vec<_>>(), [LINKS[0]]);
}

#[test]
fn the_same_login_wins_in_either_order() {
    let login = |link, login_time_ms, port| {
        (link, link::Attachment { login_time_ms, address: ([127, 0, 0, 1], port).into(), ..ada(1) })
    };
    let winner = login(LINKS[1], 200, 5);
    for loser in [login(LINKS[0], 100, 9), login(LINKS[0], 200, 4)] {
        for (order, events) in [([loser, winner], 3), ([winner, loser], 1)] {
            let mut roster = Roster::default();
            order
                .into_iter()
                .for_each(|(link, it)| roster.handle_frame(link, ToBackend::Attached(it)));
            roster.lose_link(LINKS[0]);
            assert_eq!(roster.commands.links().collect::<Vec<_>>(), [LINKS[0]]);
            assert_eq!(roster.events.len(), events);
            assert!(
                matches!(roster.events.last(), Some(Event::Attached(it)) if it.handle.link() == LINKS[1])
            );
        }
    }
}

#[test]
fn a_lost_link_cancels_only_its_open_offers() {
    let mut roster = Roster::default();
    (1..=3)
        .for_each(|number| roster.handle_frame(LINKS[0], ToBackend::TransferOffered(ada(number))));
    roster.handle_frame(LINKS[1], ToBackend::TransferOffered(ada(1)));
    roster.handle_frame(LINKS[0], ToBackend::Attached(ada(1)));
    roster.settle(LINKS[0], Unanswered::Refusal(2));
    roster.events.clear();
    roster.lose_link(LINKS[0]);
    let [attached, open] = [1, 3].map(|number| Handle::new(LINKS[0], number));
    let lost = Event::Detached { handle: attached, reason: Reason::LINK_LOST, origin: Origin::Sdk };
    assert_eq!(roster.events, [Event::TransferCancelled { handle: open }, lost]);
}

#[test]
fn a_mistake_in_the_setup_is_named() {
    let error =
        |name: &str, gateway: &str| Backend::builder(name).gateways([gateway]).start().unwrap_err();
    assert!(matches!(error("my chat", "unix:x"), SetupError::BadName(_)));
    assert!(matches!(error("chat", "localhost"), SetupError::BadAddress(_)));
    assert!(matches!(error("chat", "localhost:7401"), SetupError::KeyNeeded(_)));
}

#[test]
fn a_gateway_without_last_values_rejects_a_keep() {
    let mut batch = Batch::new();
    batch.keep("room", "topic", std::time::Duration::from_secs(1), Message::reliable(1, b""));
    let mut rejections = Rejections::default();
    let stamps = KeptValues::default().record(&batch, &mut rejections);
    let mut fitted = Vec::new();
    let limits = Limits { has_last_values: false, ..LIMITS };
    limits.fit(batch.encoded(LINKS[0]), &stamps, &mut fitted, &mut rejections);
    let first = Rejection::Unsupported("last values");
    assert_eq!(rejections.into_result(), Err(FlushError::Rejected { count: 1, first }));
    assert!(fitted.is_empty());
}
