//! More requests and completions in one turn than a ring's queues hold.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use fangate_gateway_io::ReceiveBuffers;

use crate::support::{Kind, PATIENCE, Rig, Step, pattern};

on_both_drivers!(
    a_full_completion_queue_loses_no_byte_connection_or_wake,
    more_requests_than_the_submission_queue_holds_all_finish,
);

const COMPLETION_ENTRIES: usize = 4096;

fn open_many(rig: &mut Rig, count: u32) -> Vec<UnixStream> {
    let open = |id| {
        let (near, far) = UnixStream::pair().unwrap();
        rig.open(id, near);
        far
    };
    (0..count).map(open).collect()
}

fn a_full_completion_queue_loses_no_byte_connection_or_wake(kind: Kind) {
    // Each byte is a completion of its own.
    let mut rig = Rig::with_buffers(kind, ReceiveBuffers { count: 32768, bytes_each: 1 });
    let (address, _) = rig.listen();
    let mut peers = open_many(&mut rig, 300);
    rig.settle();
    for (id, far) in (0..).zip(&mut peers) {
        far.write_all(&pattern(id, 100)).unwrap();
    }
    let callers: Vec<_> = (0..20).map(|_| TcpStream::connect(address).unwrap()).collect();
    rig.waker.wake();
    let events = rig.wait(Duration::ZERO);
    assert!(kind == Kind::Epoll || events >= COMPLETION_ENTRIES, "{events} did not fill the queue");

    for id in 0..300 {
        rig.driver.send(id, b"reply".into());
    }
    for id in 0..300 {
        rig.await_received(id, &pattern(id, 100));
        rig.await_step(id, Step::Sent);
        assert_eq!(rig.of(id).steps, [Step::Sent]);
    }
    rig.until("all are accepted", |rig| rig.record.accepted.len() == callers.len());
    let accepted = rig.record.accepted.drain(..).map(|(_, socket)| TcpStream::from(socket));
    assert_eq!(
        accepted.map(|near| near.peer_addr().unwrap()).collect::<BTreeSet<_>>(),
        callers.iter().map(|far| far.local_addr().unwrap()).collect()
    );
    rig.settle();
    let began = std::time::Instant::now();
    rig.waker.wake();
    rig.wait(PATIENCE);
    assert!(began.elapsed() < PATIENCE, "the waker is dead");
}

fn more_requests_than_the_submission_queue_holds_all_finish(kind: Kind) {
    const COUNT: u32 = 1200;
    let mut rig = Rig::new(kind);
    let mut peers = open_many(&mut rig, COUNT);
    for id in 0..COUNT {
        rig.driver.send(id, pattern(id, 16));
    }
    for id in 0..COUNT {
        rig.await_step(id, Step::Sent);
    }
    for id in 0..COUNT {
        rig.driver.close(id);
    }
    for (id, far) in (0..).zip(&mut peers) {
        rig.await_step(id, Step::Closed);
        let mut bytes = Vec::new();
        far.read_to_end(&mut bytes).unwrap();
        assert_eq!(bytes, pattern(id, 16));
    }
}
