//! The standstill of a live upgrade, ended by going on or by handing the sockets over.

use std::io::Write;
use std::net::TcpStream;
use std::os::fd::OwnedFd;

use fangate_gateway_io::ReceiveBuffers;

use crate::support::{Kind, Rig, Step, TOO_MUCH, pattern, read_to_end};

on_both_drivers!(
    proceeding_goes_on_where_everything_stopped,
    a_successor_gets_every_byte_exactly_once,
    a_send_of_the_same_turn_is_either_sent_or_unsent,
    what_was_closing_is_closed,
    a_pause_and_a_release_outlast_a_suspension,
);

fn proceeding_goes_on_where_everything_stopped(kind: Kind) {
    let mut rig = Rig::new(kind);
    let (address, _) = rig.listen();
    let mut far = rig.connect(0);
    let bytes = pattern(1, TOO_MUCH);
    rig.driver.send(0, bytes.clone());
    let mut arrived = Vec::new();
    let mut newcomers = Vec::new();
    for round in 1..=4 {
        arrived.extend(rig.read(&mut far, TOO_MUCH / 8));
        rig.suspend();
        far.write_all(b"x").unwrap();
        newcomers.push(TcpStream::connect(address).unwrap());
        let mut opened = rig.connect(round);
        opened.write_all(b"early").unwrap();
        rig.driver.proceed();
        rig.await_received(round, b"early");
    }
    arrived.extend(rig.read(&mut far, TOO_MUCH / 2));
    assert!(arrived == bytes);
    rig.await_received(0, b"xxxx");
    rig.until("all are accepted", |rig| rig.record.accepted.len() == 4);
    rig.await_step(0, Step::Sent);
    assert_eq!(rig.of(0).steps, [Step::Sent]);
}

/// Takes a socket and its unsent bytes from a suspended driver.
fn hand_over(rig: &mut Rig, id: u32) -> (OwnedFd, Vec<u8>) {
    let (socket, unsent) = rig.driver.inspect(id).unwrap();
    let taken = (socket.try_clone_to_owned().unwrap(), unsent.to_vec());
    rig.driver.forget(id);
    taken
}

fn a_successor_gets_every_byte_exactly_once(kind: Kind) {
    for successor in [Kind::Uring, Kind::Epoll] {
        let mut old = Rig::with_buffers(kind, ReceiveBuffers { count: 4, bytes_each: 16 });
        let mut far = old.connect(0);
        let output = pattern(1, TOO_MUCH);
        let input = pattern(2, 2000);
        old.driver.send(0, output.clone());
        old.settle();
        far.write_all(&input[..1000]).unwrap();
        old.suspend();
        let (socket, unsent) = hand_over(&mut old, 0);
        assert!((1..TOO_MUCH).contains(&unsent.len()));
        old.driver.proceed();
        far.write_all(&input[1000..]).unwrap();
        let events = old.record.events;
        old.settle();
        assert_eq!(old.record.events, events);
        let heard = old.of(0).received.clone();
        assert!(input.starts_with(&heard));

        let mut new = Rig::new(successor);
        new.open(0, socket);
        new.driver.send(0, unsent);
        assert!(new.read(&mut far, TOO_MUCH) == output);
        new.await_received(0, &input[heard.len()..]);
        // The connection ends with its last descriptor, so the old driver must hold none.
        drop(new);
        assert_eq!(read_to_end(&mut far), b"");
    }
}

fn a_send_of_the_same_turn_is_either_sent_or_unsent(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut far = rig.connect(0);
    rig.driver.send(0, b"once".into());
    rig.suspend();
    let (socket, unsent) = hand_over(&mut rig, 0);
    assert_eq!(rig.of(0).steps == [Step::Sent], unsent.is_empty());
    TcpStream::from(socket).write_all(&unsent).unwrap();
    assert_eq!(read_to_end(&mut far), b"once");
}

fn what_was_closing_is_closed(kind: Kind) {
    let mut rig = Rig::new(kind);
    let _far = [rig.connect(0), rig.connect(1)];
    rig.driver.send(0, pattern(1, TOO_MUCH));
    rig.settle();
    rig.driver.close(0);
    rig.driver.release(1);
    rig.suspend();
    assert_eq!(rig.of(0).steps, [Step::Closed]);
    assert_eq!(rig.of(1).steps, [Step::Released]);
}

fn a_pause_and_a_release_outlast_a_suspension(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut paused = rig.connect(0);
    let mut leaving = rig.connect(1);
    let bytes = pattern(1, TOO_MUCH);
    rig.driver.pause(0);
    rig.driver.send(1, bytes.clone());
    rig.driver.release(1);
    rig.suspend();
    paused.write_all(b"held").unwrap();
    rig.driver.proceed();
    assert!(rig.read(&mut leaving, TOO_MUCH) == bytes);
    rig.await_step(1, Step::Released);
    assert_eq!(rig.of(0).received, b"");
    rig.driver.resume(0);
    rig.await_received(0, b"held");
}
