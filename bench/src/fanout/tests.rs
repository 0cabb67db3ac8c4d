//! The rig against the floor in this process, with a publisher that misbehaves on purpose.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;

use super::rig::{AnyRig, Rig};
use super::step::{Plan, Step};
use crate::load::Load;
use crate::process::Process;
use crate::systems::{Floor, System};
use crate::workload::{Payload, Topology};

const TOPOLOGY: Topology = Topology { clients: 20, channels: 20, channels_per_client: 5 };
const LAST: u32 = 20 + 120;

/// Publishes message number `n`, counted from 1, as many times as `copies(n)` says.
struct Faulty {
    floor: Floor,
    published: u32,
    copies: fn(u32) -> u32,
}

impl System for Faulty {
    type Client = <Floor as System>::Client;

    fn address(&self) -> SocketAddr {
        self.floor.address()
    }

    fn process(&self) -> Option<&Process> {
        None
    }

    fn client(&mut self, channels: Vec<u32>) -> Result<Self::Client> {
        self.floor.client(channels)
    }

    fn publish(&mut self, channel: u32, payload: &Payload) {
        self.published += 1;
        for _ in 0..(self.copies)(self.published) {
            self.floor.publish(channel, payload);
        }
    }

    fn flush(&mut self) -> Result<bool> {
        self.floor.flush()
    }
}

fn step(copies: fn(u32) -> u32) -> Step {
    let system = Faulty { floor: Floor::in_this_process(TOPOLOGY), published: 0, copies };
    let plan = Plan {
        publishes_per_second: 600,
        warm_up: Duration::ZERO,
        duration: Duration::from_millis(200),
        bound: Duration::from_secs(600),
        may_give_up: true,
        batch_ticks: 1,
    };
    Rig::connect("floor", system, TOPOLOGY, &Load::default())
        .unwrap()
        .step(plan, &|| false)
        .unwrap()
}

#[test]
fn a_sound_server_holds() {
    let step = step(|_| 1);
    assert!(step.held && step.failures("floor").is_none(), "{step:?}");
    assert_eq!(step.delivered, 120 * 5);
}

#[test]
fn one_lost_message_fails_the_step() {
    let step = step(|number| u32::from(number != 50));
    assert!(!step.held);
    assert_eq!(step.failures("floor").unwrap(), "floor at 3k/s: 5 lost");
}

#[test]
fn losing_the_very_last_message_fails_the_step() {
    let step = step(|number| u32::from(number != LAST));
    assert!(!step.held && step.stalled);
    assert_eq!(step.faults.lost, 5);
}

#[test]
fn one_doubled_message_fails_the_step() {
    let step = step(|number| 1 + u32::from(number == 50));
    assert!(!step.held);
    assert_eq!(step.failures("floor").unwrap(), "floor at 3k/s: 5 doubled");
}
