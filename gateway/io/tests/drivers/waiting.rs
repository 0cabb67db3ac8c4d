//! When a wait ends, and when it does not.

use std::io::Write;
use std::time::{Duration, Instant};

use crate::support::{Kind, PATIENCE, Rig, Step, TOO_MUCH, pattern, reset};

on_both_drivers!(
    a_wake_ends_the_current_or_the_next_wait,
    a_finished_send_ends_the_wait,
    a_driver_with_nothing_to_do_sleeps,
    one_event_ends_a_wait_that_gathers_input,
);

fn a_wake_ends_the_current_or_the_next_wait(kind: Kind) {
    let mut rig = Rig::new(kind);
    let began = Instant::now();
    for round in 0..200 {
        if round % 50 == 49 {
            rig.suspend();
            rig.driver.proceed();
        }
        let waker = rig.waker.clone();
        let other = std::thread::spawn(move || waker.wake());
        rig.wait(PATIENCE);
        other.join().unwrap();
        assert!(began.elapsed() < PATIENCE, "wake {round} was lost");
    }
}

fn a_finished_send_ends_the_wait(kind: Kind) {
    let mut rig = Rig::new(kind);
    let _far = rig.connect(0);
    rig.settle();
    let began = Instant::now();
    rig.driver.send(0, b"hello".into());
    assert_eq!(rig.wait(PATIENCE), 1);
    assert!(began.elapsed() < PATIENCE);
}

fn one_event_ends_a_wait_that_gathers_input(kind: Kind) {
    let mut rig = Rig::new(kind);
    rig.driver.gather_input();
    let mut far = rig.connect(0);
    let mut sent = Vec::new();
    let began = Instant::now();
    for round in 0..200 {
        far.write_all(&[round]).unwrap();
        sent.push(round);
        rig.await_received(0, &sent);
        // Some wakes come while it gathers, and some after that.
        let delay = Duration::from_micros(5 * u64::from(round));
        let waker = rig.waker.clone();
        let other = std::thread::spawn(move || {
            std::thread::sleep(delay);
            waker.wake();
        });
        rig.wait(PATIENCE);
        other.join().unwrap();
        assert!(began.elapsed() < PATIENCE, "wake {round} was lost");
    }
}

fn a_driver_with_nothing_to_do_sleeps(kind: Kind) {
    let mut rig = Rig::new(kind);
    rig.listen();
    let _deaf = rig.connect(0);
    rig.driver.send(0, pattern(1, TOO_MUCH));
    drop(rig.connect(1));
    rig.await_step(1, Step::Ended);
    let paused = rig.connect(2);
    rig.driver.pause(2);
    rig.settle();
    reset(paused);
    rig.waker.wake();

    // One that spins never sleeps through a whole wait, however slow the machine.
    let nap = Duration::from_millis(50);
    let sleeps = |_| {
        let began = Instant::now();
        rig.wait(nap);
        began.elapsed() >= nap
    };
    assert!((0..20).any(sleeps));
}
