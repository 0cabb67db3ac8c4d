//! Looks inside an instance between ticks, for tests and benchmarks.

use std::collections::BTreeMap;

use fangate_map_messages::{Ghost, GhostId};

use super::Instance;
use crate::creature::Creature;
use crate::id::ChannelBlock;

/// What a creature knows of itself.
#[doc(hidden)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Truth {
    /// What its observers should know.
    pub ghost: Ghost,
    /// The memory of its current channel.
    pub channel_bytes: usize,
    /// The part of that for former members which a gateway still has.
    pub stale_bytes: usize,
}

impl Instance {
    pub(crate) fn channels(&self) -> &ChannelBlock {
        &self.shared.env.channels
    }

    /// Brings every replica up to date, and says whether they then agree with each other and with
    /// the creatures.
    pub(crate) fn replicas_agree(&mut self) -> bool {
        for worker in &mut self.dispatcher.workers {
            worker.catch_up();
        }
        let (first, rest) = self.dispatcher.workers.split_first().expect("there is a worker");
        let actual = |creature: &Creature| creature.body.entry(&self.shared.env.content);
        let mut entries = first.replica.entries();
        let truthful =
            entries.all(|entry| self.shared.table.peek(entry.id, actual) == Some(*entry));
        truthful && rest.iter().all(|worker| worker.replica == first.replica)
    }

    pub(crate) fn census(&mut self) -> BTreeMap<GhostId, Truth> {
        let worker = &mut self.dispatcher.workers[0];
        worker.catch_up();
        let describe = |creature: &Creature| {
            let channel = creature.body.observers.full_rate_channel();
            let truth = Truth {
                ghost: creature.body.ghost.clone(),
                channel_bytes: channel.heap_bytes(),
                stale_bytes: channel.stale_bytes(),
            };
            (creature.body.id.ghost_id(), truth)
        };
        let entries = worker.replica.entries();
        entries.filter_map(|entry| self.shared.table.peek(entry.id, describe)).collect()
    }
}
