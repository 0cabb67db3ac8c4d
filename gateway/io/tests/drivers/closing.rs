//! Cancellation by closing, releasing or dropping, and slots that are used again.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use crate::support::{Kind, Rig, Step, TOO_MUCH, connection, pattern, read_to_end};

on_both_drivers!(
    closing_cancels_a_blocked_send,
    only_closed_follows_a_close,
    a_reused_slot_inherits_nothing,
    releasing_lets_a_send_finish_and_loses_no_input,
    a_released_socket_is_not_kept_open,
    dropping_the_driver_frees_its_sockets_and_ports,
);

fn closing_cancels_a_blocked_send(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut far = rig.connect(0);
    let bytes = pattern(1, TOO_MUCH);
    rig.driver.send(0, bytes.clone());
    rig.settle();
    rig.driver.close(0);
    rig.await_step(0, Step::Closed);
    assert_eq!(rig.of(0).steps, [Step::Closed]);
    assert!(rig.driver.inspect(0).is_none());
    let arrived = read_to_end(&mut far);
    assert!(arrived.len() < TOO_MUCH && bytes.starts_with(&arrived));
}

fn only_closed_follows_a_close(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut far = rig.connect(0);
    rig.settle();
    far.write_all(b"unread").unwrap();
    rig.driver.send(0, b"abandoned".into());
    rig.driver.close(0);
    rig.driver.close(0);
    rig.driver.resume(0);
    rig.driver.release(0);
    rig.await_step(0, Step::Closed);
    rig.settle();
    assert_eq!(rig.of(0).steps, [Step::Closed]);
    assert_eq!(rig.of(0).received, b"");
}

fn a_reused_slot_inherits_nothing(kind: Kind) {
    let mut rig = Rig::new(kind);
    for round in 0..200 {
        let mut far = rig.connect(7);
        let greeting = pattern(round, 32);
        far.write_all(&greeting).unwrap();
        rig.driver.send(7, greeting.clone());
        assert_eq!(rig.read(&mut far, 32), greeting);
        rig.await_received(7, &greeting);
        rig.await_step(7, Step::Sent);
        assert_eq!(rig.of(7).steps, [Step::Sent]);

        // The bits of the round choose what is under way when the socket goes.
        if round & 1 != 0 {
            far.write_all(b"stale").unwrap();
        }
        if round & 2 != 0 {
            rig.driver.pause(7);
        }
        if round & 4 != 0 {
            rig.driver.send(7, b"stale".into());
        }
        if round & 8 != 0 {
            rig.wait(Duration::ZERO);
        }
        if round & 16 != 0 {
            rig.driver.release(7);
            rig.await_step(7, Step::Released);
        } else {
            rig.driver.close(7);
            rig.await_step(7, Step::Closed);
        }
    }
}

fn releasing_lets_a_send_finish_and_loses_no_input(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut far = rig.connect(0);
    let bytes = pattern(1, TOO_MUCH);
    rig.driver.send(0, bytes.clone());
    rig.settle();
    far.write_all(b"before ").unwrap();
    rig.driver.release(0);
    rig.settle();
    assert_eq!(rig.of(0).steps, []);
    far.write_all(b"after").unwrap();
    assert!(rig.read(&mut far, TOO_MUCH) == bytes);
    rig.await_step(0, Step::Released);
    assert_eq!(rig.of(0).steps, [Step::Sent, Step::Released]);

    drop(far);
    let mut history = rig.record.sockets.remove(&0).unwrap();
    TcpStream::from(history.released.unwrap()).read_to_end(&mut history.received).unwrap();
    assert_eq!(history.received, b"before after");
}

fn a_released_socket_is_not_kept_open(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut far = rig.connect(0);
    rig.driver.send(0, b"hello".into());
    rig.await_step(0, Step::Sent);
    rig.driver.release(0);
    rig.await_step(0, Step::Released);
    rig.record.sockets.clear();
    rig.settle();
    assert_eq!(read_to_end(&mut far), b"hello");
}

fn dropping_the_driver_frees_its_sockets_and_ports(kind: Kind) {
    let mut rig = Rig::new(kind);
    let (address, _) = rig.listen();
    let mut deaf = rig.connect(0);
    rig.driver.send(0, pattern(1, TOO_MUCH));
    rig.settle();
    let (near, mut newest) = connection();
    rig.open(1, near);
    drop(rig);
    TcpListener::bind(address).unwrap();
    assert!(read_to_end(&mut deaf).len() < TOO_MUCH);
    assert_eq!(read_to_end(&mut newest), b"");
}
