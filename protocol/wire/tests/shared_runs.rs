//! A stream that shares its sent frames with others keeps exactly what is not acknowledged.

use std::sync::Arc;

use fangate_wire::Moment;
use fangate_wire::client::ToClient;
use fangate_wire::session::{Ack, Streams};
use fastrand::Rng;

const WINDOW: u32 = 1 << 20;
const NOW: Moment = Moment::START;

fn frame(length: usize, random: &mut Rng) -> Vec<u8> {
    let mut payload = vec![0; length];
    random.fill(&mut payload);
    let mut frame = Vec::new();
    ToClient::Message { kind: 1, payload: &payload }.encode(&mut frame);
    frame
}

fn connected() -> Streams {
    let mut streams = Streams::new(WINDOW, usize::MAX);
    streams.connect(0, WINDOW, None).unwrap();
    streams
}

fn acknowledge(streams: &mut Streams, position: usize) {
    let position = position as u64;
    let ack = Ack { position, window: WINDOW, is_probe: false, stamp: 0, echo: 0 };
    streams.handle_ack(NOW, ack).unwrap();
}

fn next_send(streams: &mut Streams) -> Vec<u8> {
    streams.poll_connection(NOW, &mut Vec::new()).map_or(Vec::new(), |send| send.frames.to_vec())
}

#[test]
fn a_resume_and_a_snapshot_get_all_that_is_not_acknowledged() {
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let mut streams = connected();
        let mut sent = Vec::new();
        let mut acknowledged = 0;
        for _ in 0..60 {
            match random.u8(..10) {
                0..3 => {
                    let runs: Vec<Arc<[u8]>> =
                        (0..3).map(|_| frame(random.usize(800..2000), random).into()).collect();
                    assert!(streams.can_send_shared(runs.concat().len()), "seed {seed}");
                    sent.extend(runs.concat());
                    streams.send_shared(NOW, runs.into_iter(), &mut Vec::new());
                }
                3..6 => {
                    let frame = frame(random.usize(..100), random);
                    streams.tail().extend(&frame);
                    assert_eq!(next_send(&mut streams), frame, "seed {seed}");
                    sent.extend(frame);
                }
                6..8 => {
                    acknowledged = random.usize(acknowledged..=sent.len());
                    acknowledge(&mut streams, acknowledged);
                }
                8 => streams.shrink(),
                _ => {
                    acknowledged = random.usize(acknowledged..=sent.len());
                    streams.connect(acknowledged as u64, WINDOW, None).unwrap();
                    assert_eq!(next_send(&mut streams), sent[acknowledged..], "seed {seed}");
                }
            }
            streams.check_invariants();
            assert_eq!(streams.save().unacknowledged, sent[acknowledged..], "seed {seed}");
            assert!(streams.memory() >= sent.len() - acknowledged, "seed {seed}");
        }
    }
}

#[test]
fn a_run_is_let_go_when_its_last_byte_is_acknowledged() {
    let run: Arc<[u8]> = frame(5000, &mut Rng::with_seed(0)).into();
    let mut streams = connected();
    streams.send_shared(NOW, [run.clone()].into_iter(), &mut Vec::new());

    acknowledge(&mut streams, run.len() - 1);
    assert_eq!(Arc::strong_count(&run), 2);
    acknowledge(&mut streams, run.len());
    assert_eq!(Arc::strong_count(&run), 1);
}

#[test]
fn runs_neither_overtake_unsent_frames_nor_pass_the_window() {
    let mut streams = connected();
    assert!(streams.can_send_shared(WINDOW as usize));
    assert!(!streams.can_send_shared(WINDOW as usize + 1));

    streams.tail().extend(frame(10, &mut Rng::with_seed(0)));
    assert!(!streams.can_send_shared(5000));
}
