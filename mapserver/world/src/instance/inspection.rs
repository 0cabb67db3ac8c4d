//! Looks inside an instance between ticks, for tests and benchmarks.

use std::collections::BTreeMap;

use fangate_map_messages::{Ghost, GhostId};
use glam::Vec2;

use super::Instance;
use crate::creature::Creature;
use crate::id::ChannelBlock;
use crate::space::cell::{Cell, Square};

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
    /// For a player with a background: the south-west and north-east corners of each of its cells.
    pub covered: Vec<[Vec2; 2]>,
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
        let grid = worker.replica.grid();
        let corners = |cell: &Cell| {
            let Square { centre, width } = grid.square(grid.column_and_row(*cell));
            [centre - width / 2.0, centre + width / 2.0]
        };
        let describe = |creature: &Creature| {
            let cells = creature.player().map_or(&[][..], |it| it.scope().covered_cells());
            let channel = creature.body.observers.full_rate_channel();
            let truth = Truth {
                ghost: creature.body.ghost.clone(),
                channel_bytes: channel.heap_bytes(),
                stale_bytes: channel.stale_bytes(),
                covered: cells.iter().map(corners).collect(),
            };
            (creature.body.id.ghost_id(), truth)
        };
        let entries = worker.replica.entries();
        entries.filter_map(|entry| self.shared.table.peek(entry.id, describe)).collect()
    }
}
