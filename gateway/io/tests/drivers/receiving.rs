//! Pauses, and more input than there are buffers.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use fangate_gateway_io::ReceiveBuffers;

use crate::support::{Kind, Rig, Step, pattern};

on_both_drivers!(
    a_paused_socket_keeps_its_bytes_and_its_end,
    pausing_and_resuming_in_any_rhythm_loses_nothing,
    starved_sockets_lose_nothing,
    a_flood_does_not_keep_the_buffers_from_others,
    a_starved_socket_can_be_paused_closed_or_released,
);

const FEW_BUFFERS: ReceiveBuffers = ReceiveBuffers { count: 4, bytes_each: 16 };

/// Opens a socket on which `bytes` are already waiting.
fn open_with_input(rig: &mut Rig, id: u32, bytes: &[u8]) -> UnixStream {
    let (near, mut far) = UnixStream::pair().unwrap();
    far.write_all(bytes).unwrap();
    rig.open(id, near);
    far
}

fn a_paused_socket_keeps_its_bytes_and_its_end(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut far = rig.connect(0);
    rig.settle();
    rig.driver.pause(0);
    rig.settle();
    far.write_all(b"held").unwrap();
    drop(far);
    rig.settle();
    assert_eq!(rig.record.events, 0);

    rig.driver.resume(0);
    rig.await_step(0, Step::Ended);
    assert_eq!(rig.of(0).received, b"held");
    rig.driver.pause(0);
    rig.driver.resume(0);
    rig.settle();
    assert_eq!(rig.of(0).steps, [Step::Ended]);
}

fn pausing_and_resuming_in_any_rhythm_loses_nothing(kind: Kind) {
    let mut rig = Rig::with_buffers(kind, FEW_BUFFERS);
    let mut far = rig.connect(0);
    let bytes = pattern(1, 20_000);
    for (piece, choice) in bytes.chunks(10).zip(pattern(2, 2_000)) {
        far.write_all(piece).unwrap();
        match choice % 3 {
            0 => rig.driver.pause(0),
            1 => rig.driver.resume(0),
            _ => drop(rig.wait(Duration::ZERO)),
        }
    }
    rig.driver.resume(0);
    rig.await_received(0, &bytes);
    assert_eq!(rig.of(0).steps, []);
}

fn starved_sockets_lose_nothing(kind: Kind) {
    let mut rig = Rig::with_buffers(kind, FEW_BUFFERS);
    for id in 0..50 {
        drop(open_with_input(&mut rig, id, &pattern(id, 1000)));
    }
    for id in 0..50 {
        rig.await_step(id, Step::Ended);
        assert!(rig.of(id).received == pattern(id, 1000));
    }
}

fn a_flood_does_not_keep_the_buffers_from_others(kind: Kind) {
    const FLOOD: usize = 100_000;
    let mut rig = Rig::with_buffers(kind, FEW_BUFFERS);
    let _floods = [0, 1].map(|id| open_with_input(&mut rig, id, &pattern(id, FLOOD)));
    let _quiet = open_with_input(&mut rig, 2, b"me too");
    rig.await_received(2, b"me too");
    for id in [0, 1] {
        assert!((1..FLOOD).contains(&rig.of(id).received.len()), "{id} did not take turns");
    }
}

fn a_starved_socket_can_be_paused_closed_or_released(kind: Kind) {
    let mut rig = Rig::with_buffers(kind, FEW_BUFFERS);
    let _far = [0, 1, 2].map(|id| open_with_input(&mut rig, id, &pattern(id, 1000)));
    rig.wait(Duration::ZERO);
    rig.driver.pause(0);
    rig.driver.close(1);
    rig.driver.release(2);
    rig.await_step(1, Step::Closed);
    rig.await_step(2, Step::Released);

    let before = std::mem::take(rig.record.sockets.get_mut(&2).unwrap());
    rig.open(1, before.released.unwrap());
    rig.await_received(1, &pattern(2, 1000)[before.received.len()..]);
    rig.driver.resume(0);
    rig.await_received(0, &pattern(0, 1000));
}
