//! The clients that have one creature as a ghost.
//!
//! The creature's own tasks send its spawns, updates and despawns, and change its channel. So a
//! client gets them in order, and never hears of a creature that it does not know.

use fangate_backend::{Delivery, Handle, LazyChannel, Message};
use fangate_map_messages::{Event, Ghost, ToClient};

use super::outbox::Outbox;
use crate::id::CreatureId;

/// What is asked of a creature on behalf of its observers.
pub(crate) enum ObserverTask {
    /// Spawn for this client, then add it.
    Observe(Handle),
    /// Send this observer the last move again.
    Refresh(Handle),
    /// Remove an observer, then despawn if its client is still there to be told.
    Forget { observer: Handle, despawn: bool },
    /// Report an eager channel's changes, at the end of the tick.
    Sync,
}

/// Each method takes the `id` of the creature that is observed, and its `ghost` as observers know it.
pub(crate) struct Observers {
    channel: LazyChannel,
}

impl Observers {
    pub fn new(channel_number: u64) -> Self {
        Self { channel: LazyChannel::new(channel_number) }
    }

    #[inline]
    pub fn channel(&self) -> &LazyChannel {
        &self.channel
    }

    #[inline]
    pub fn run(&mut self, task: ObserverTask, id: CreatureId, ghost: &Ghost, mut outbox: Outbox) {
        match task {
            ObserverTask::Observe(observer) => {
                outbox.note_membership_change(id, &self.channel);
                if self.channel.insert(observer) {
                    outbox.send_spawn(observer, id.ghost_id(), ghost);
                    outbox.commands.stats.spawns += 1;
                }
            }
            ObserverTask::Refresh(observer) => {
                let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
                outbox.send_as(self.move_delivery(), observer, &moved);
                outbox.commands.stats.refreshes += 1;
            }
            ObserverTask::Forget { observer, despawn } => {
                outbox.note_membership_change(id, &self.channel);
                if self.channel.remove(observer) && despawn {
                    outbox.send(observer, &ToClient::Despawn(id.ghost_id()));
                    outbox.commands.stats.despawns += 1;
                }
            }
            ObserverTask::Sync => self.channel.sync(outbox.commands.batch),
        }
    }

    /// Tells all but the creature's `own_client` of the ghost's motion.
    #[inline]
    pub fn publish_move(
        &mut self,
        id: CreatureId,
        ghost: &Ghost,
        own_client: Option<Handle>,
        mut outbox: Outbox,
    ) {
        let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
        outbox.broadcast(self.move_delivery(), &mut self.channel, own_client, &moved);
    }

    /// Gives the event the ghost's next sequence number.
    pub fn publish_event(
        &mut self,
        id: CreatureId,
        ghost: &mut Ghost,
        event: Event,
        mut outbox: Outbox,
    ) {
        ghost.sequence = ghost.sequence.wrapping_add(1);
        let message = ToClient::event(id.ghost_id(), ghost.sequence, outbox.tick, event);
        outbox.broadcast(Delivery::Reliable, &mut self.channel, None, &message);
    }

    /// Sends a message that is encoded already, as those of the rules are.
    pub fn publish_encoded(&mut self, message: Message, mut outbox: Outbox) {
        outbox.commands.broadcast(&mut self.channel, None, message);
    }

    /// Despawns the creature for all, and closes its channel.
    pub fn close(&mut self, id: CreatureId, mut outbox: Outbox) {
        outbox.commands.stats.despawns += self.channel.len() as u64;
        let despawn = ToClient::Despawn(id.ghost_id());
        outbox.broadcast(Delivery::Reliable, &mut self.channel, None, &despawn);
        self.channel.close(outbox.commands.batch);
    }

    /// A gateway may replace a move that it has not yet sent with a later one of the same creature.
    #[inline]
    fn move_delivery(&self) -> Delivery {
        Delivery::Latest(self.channel.number())
    }
}
