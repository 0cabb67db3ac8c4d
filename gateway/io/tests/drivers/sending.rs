//! Short sends, and sends to a peer that has gone.

use std::io::Write;

use crate::support::{Kind, Rig, Step, TOO_MUCH, connection, pattern, read_to_end, reset};

on_both_drivers!(
    a_short_send_is_continued_and_reported_once,
    a_blocked_send_holds_up_nothing_else,
    a_reset_gives_the_buffer_back_and_ends_the_socket,
    an_empty_send_is_reported,
    shutting_down_ends_only_the_output,
);

fn a_short_send_is_continued_and_reported_once(kind: Kind) {
    // A socket from an earlier process may be in either mode.
    for is_nonblocking in [false, true] {
        let mut rig = Rig::new(kind);
        let (near, mut far) = connection();
        near.set_nonblocking(is_nonblocking).unwrap();
        rig.open(0, near);
        let bytes = pattern(1, TOO_MUCH);
        rig.driver.send(0, bytes.clone());
        rig.settle();
        assert_eq!(rig.of(0).steps, []);

        assert!(rig.read(&mut far, TOO_MUCH) == bytes);
        rig.await_step(0, Step::Sent);
        assert!(rig.of(0).buffer == bytes);
        rig.driver.send(0, b"next".into());
        assert_eq!(rig.read(&mut far, 4), b"next");
        rig.settle();
        assert_eq!(rig.of(0).steps, [Step::Sent, Step::Sent]);
    }
}

fn a_blocked_send_holds_up_nothing_else(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut deaf = rig.connect(0);
    let mut other = rig.connect(1);
    rig.driver.send(0, pattern(1, TOO_MUCH));
    rig.driver.send(1, b"hello".into());
    assert_eq!(rig.read(&mut other, 5), b"hello");
    deaf.write_all(b"still talking").unwrap();
    rig.await_received(0, b"still talking");
    assert_eq!(rig.of(0).steps, []);
}

fn a_reset_gives_the_buffer_back_and_ends_the_socket(kind: Kind) {
    let mut rig = Rig::new(kind);
    let far = rig.connect(0);
    rig.driver.send(0, pattern(1, TOO_MUCH));
    rig.settle();
    reset(far);
    rig.await_step(0, Step::Sent);
    rig.await_step(0, Step::Ended);
    assert_eq!(rig.of(0).buffer.len(), TOO_MUCH);

    rig.driver.send(0, b"too late".into());
    rig.until("the buffer is back", |rig| rig.of(0).buffer == b"too late");
    rig.settle();
    assert_eq!(rig.of(0).steps.len(), 3);
}

fn an_empty_send_is_reported(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut far = rig.connect(0);
    rig.driver.send(0, Vec::new());
    rig.await_step(0, Step::Sent);
    rig.driver.send(0, b"open".into());
    assert_eq!(rig.read(&mut far, 4), b"open");
}

fn shutting_down_ends_only_the_output(kind: Kind) {
    let mut rig = Rig::new(kind);
    let mut far = rig.connect(0);
    rig.driver.send(0, b"goodbye".into());
    rig.await_step(0, Step::Sent);
    rig.driver.shut_down(0);
    assert_eq!(read_to_end(&mut far), b"goodbye");
    far.write_all(b"last words").unwrap();
    drop(far);
    rig.await_step(0, Step::Ended);
    assert_eq!(rig.of(0).received, b"last words");
}
