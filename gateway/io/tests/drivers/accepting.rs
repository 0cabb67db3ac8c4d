//! Listeners: bursts, errors and stopping.

use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use rustix::io::{FdFlags, fcntl_getfd};
use rustix::net::Shutdown;

use crate::support::{Kind, Rig};

on_both_drivers!(
    each_connection_names_its_listener,
    a_burst_is_accepted_in_slices,
    a_listener_rests_after_an_error_and_recovers,
    stopping_frees_the_port_at_once,
);

fn each_connection_names_its_listener(kind: Kind) {
    let mut rig = Rig::new(kind);
    let addresses = [rig.listen().0, rig.listen().0];
    for index in [1, 0, 0, 1] {
        let far = TcpStream::connect(addresses[index]).unwrap();
        rig.until("it is accepted", |rig| !rig.record.accepted.is_empty());
        let (listener, socket) = rig.record.accepted.pop().unwrap();
        assert_eq!(listener, index);
        assert_eq!(fcntl_getfd(&socket).unwrap(), FdFlags::CLOEXEC);
        assert_eq!(TcpStream::from(socket).peer_addr().unwrap(), far.local_addr().unwrap());
    }
}

fn a_burst_is_accepted_in_slices(kind: Kind) {
    let mut rig = Rig::new(kind);
    let (address, _) = rig.listen();
    rig.settle();
    let _far: Vec<_> = (0..600).map(|_| TcpStream::connect(address).unwrap()).collect();
    let mut before = 0;
    rig.until("all are accepted", |rig| {
        let accepted = rig.record.accepted.len();
        assert!(accepted - before <= 256, "{} in one wait", accepted - before);
        before = accepted;
        accepted == 600
    });
}

fn a_listener_rests_after_an_error_and_recovers(kind: Kind) {
    let mut rig = Rig::new(kind);
    let (_, listener) = rig.listen();
    rig.settle();
    let began = Instant::now();
    // Every accept fails until it listens again.
    rustix::net::shutdown(&listener, Shutdown::Read).unwrap();
    rig.until("it has tried three times", |rig| rig.record.accept_errors.len() >= 3);
    assert!(began.elapsed() >= Duration::from_millis(200), "it did not rest twice");
    assert_eq!(rig.record.accept_errors[0].raw_os_error(), Some(libc::EINVAL));

    rustix::net::listen(&listener, 16).unwrap();
    let _far = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    rig.until("it accepts again", |rig| rig.record.accepted.len() == 1);
}

fn stopping_frees_the_port_at_once(kind: Kind) {
    let mut rig = Rig::new(kind);
    let (armed, _) = rig.listen();
    rig.settle();
    let (newest, _) = rig.listen();
    rig.driver.stop_listening();
    TcpListener::bind(armed).unwrap();
    TcpListener::bind(newest).unwrap();
    rig.settle();
    assert_eq!(rig.record.events, 0);
}
