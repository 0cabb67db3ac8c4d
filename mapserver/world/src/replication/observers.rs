//! The clients that have one creature as a ghost.
//!
//! The creature's own tasks send its spawns, updates and despawns, and change its channel. So a
//! client gets them in order, and never hears of a creature that it does not know. Each observer
//! is in exactly one channel: that of its rate.

use fangate_backend::{Delivery, Handle, LazyChannel, Message};
use fangate_map_messages::{Event, Ghost, ToClient};
use glam::Vec2;

use super::members::Members;
use super::outbox::Outbox;
use super::thinned::Thinned;
use crate::id::CreatureId;
use crate::space::traffic::{FRAME_BYTES, Published, Rate};

/// What is asked of a creature on behalf of its observers.
pub(crate) enum ObserverTask {
    /// Spawn for this client, then add it.
    Observe(Handle),
    /// Send this observer the last move again.
    Refresh(Handle),
    /// Remove an observer, then despawn if its client is still there to be told.
    Forget { observer: Handle, despawn: bool },
    /// Move an observer to another rate, or spawn for a client that has had none. `from` is trusted:
    /// a scope's tasks arrive in order, and nothing else changes its client's rate.
    SetRate { observer: Handle, from: Option<Rate>, to: Rate },
    /// Remove an observer whose rate is known, then despawn.
    Despawn { observer: Handle, rate: Rate },
    /// The timer of a thinned channel: send what it has held back.
    Release(Rate),
    /// Report an eager channel's changes, at the end of the tick.
    Sync,
}

/// Each method takes the `id` of the creature that is observed, and its `ghost` as observers know it.
pub(crate) struct Observers {
    /// Those at the full rate.
    members: Members,
    /// Those at half and at the slow rate. Present once there has been one.
    thinned: Option<Box<[Thinned; 2]>>,
}

impl Observers {
    pub fn new(channel_number: u64) -> Self {
        Self { members: Members::new(channel_number), thinned: None }
    }

    /// Starts loading the changes of members that a message would first have to report.
    #[inline]
    pub fn prefetch_for_publishing(&self) {
        self.members.prefetch_changes();
    }

    /// The channel of the full rate, for its size in memory.
    pub fn full_rate_channel(&self) -> &LazyChannel {
        self.members.channel_so_far()
    }

    /// A copy of the channel of each rate that has had an observer.
    pub fn channels(&self) -> impl Iterator<Item = (Rate, LazyChannel)> {
        let thinned = self.thinned.iter().flat_map(|both| both.iter().map(|it| &it.members));
        let channels = [&self.members].into_iter().chain(thinned).map(Members::to_channel);
        [Rate::Full, Rate::Half, Rate::Slow].into_iter().zip(channels)
    }

    /// Starts loading what `task` changes into the processor's cache.
    #[inline]
    pub fn prefetch_for(&self, task: &ObserverTask) {
        let prefetch = |rate: Rate| match (rate, &self.thinned) {
            (Rate::Full, _) => self.members.prefetch_pending(),
            (_, Some(thinned)) => thinned[rate as usize - 1].members.prefetch_pending(),
            (_, None) => {}
        };
        match *task {
            ObserverTask::Observe(_) | ObserverTask::Forget { .. } => self.members.prefetch_list(),
            ObserverTask::Despawn { rate, .. } => prefetch(rate),
            ObserverTask::SetRate { from, to, .. } => {
                prefetch(to);
                if let Some(from) = from {
                    prefetch(from);
                }
            }
            ObserverTask::Refresh(_) | ObserverTask::Release(_) | ObserverTask::Sync => {}
        }
    }

    #[inline]
    pub fn run(&mut self, task: ObserverTask, id: CreatureId, ghost: &Ghost, mut outbox: Outbox) {
        match task {
            ObserverTask::Observe(observer) => {
                if self.edit(Rate::Full, id, &mut outbox).insert(observer) {
                    send_spawn(observer, id, ghost, &mut outbox);
                }
            }
            ObserverTask::SetRate { observer, from: None, to } => {
                self.edit(to, id, &mut outbox).note_join(observer);
                send_spawn(observer, id, ghost, &mut outbox);
            }
            ObserverTask::SetRate { observer, from: Some(from), to } => {
                self.edit(from, id, &mut outbox).note_leave(observer);
                if from != Rate::Full {
                    self.thinned(from).catch_up(observer, id, ghost, &mut outbox);
                }
                self.edit(to, id, &mut outbox).note_join(observer);
                outbox.commands.stats.rate_changes += 1;
            }
            ObserverTask::Refresh(observer) => {
                let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
                outbox.send_news(self.move_delivery(), observer, &moved);
                outbox.commands.stats.refreshes += 1;
            }
            ObserverTask::Forget { observer, despawn } => {
                let mut was_member = self.edit(Rate::Full, id, &mut outbox).remove(observer);
                for thinned in self.all_thinned() {
                    outbox.note_membership_change(id, &thinned.members);
                    was_member |= thinned.members.remove(observer);
                }
                if was_member && despawn {
                    send_despawn(observer, id, &mut outbox);
                }
            }
            ObserverTask::Despawn { observer, rate } => {
                self.edit(rate, id, &mut outbox).note_leave(observer);
                send_despawn(observer, id, &mut outbox);
            }
            ObserverTask::Release(rate) => self.thinned(rate).run_timer(id, ghost, &mut outbox),
            ObserverTask::Sync => {
                self.members.channel().sync(outbox.commands.batch);
                for thinned in self.all_thinned() {
                    thinned.members.channel().sync(outbox.commands.batch);
                }
            }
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
        outbox.broadcast(self.move_delivery(), &mut self.members, own_client, &moved);
        for thinned in self.all_thinned() {
            thinned.note_move(id, ghost, &mut outbox);
        }
        outbox.meter(id, || {
            let motion = ghost.motion.unpack();
            Published::Move { velocity: Vec2::from_angle(motion.heading) * motion.speed }
        });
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
        let is_wound = matches!(event, Event::Hurt { .. });
        let message = ToClient::event(id.ghost_id(), ghost.sequence, outbox.tick, event);
        let bytes = outbox.broadcast(Delivery::Reliable, &mut self.members, None, &message);
        for thinned in self.all_thinned() {
            thinned.note_event(id, ghost, &message, &mut outbox);
        }
        outbox.meter(id, || {
            if is_wound { Published::Wound { bytes } } else { Published::Other { bytes } }
        });
    }

    /// Sends a message that is encoded already, as those of the rules are.
    pub fn publish_encoded(&mut self, id: CreatureId, message: Message, mut outbox: Outbox) {
        outbox.commands.broadcast(&mut self.members, None, message);
        for thinned in self.all_thinned() {
            thinned.release_wounds(id, &mut outbox);
            outbox.commands.broadcast(&mut thinned.members, None, message);
        }
        outbox.meter(id, || Published::Other { bytes: FRAME_BYTES + message.payload.len() as u32 });
    }

    /// Despawns the creature for all, and closes its channels.
    pub fn close(&mut self, id: CreatureId, mut outbox: Outbox) {
        despawn_for_all(&mut self.members, id, &mut outbox);
        for thinned in self.all_thinned() {
            thinned.release_wounds(id, &mut outbox);
            despawn_for_all(&mut thinned.members, id, &mut outbox);
        }
    }

    pub fn check_invariants(&self, id: CreatureId, ghost: &Ghost) {
        for thinned in self.thinned.iter().flat_map(|both| both.iter()) {
            thinned.check_invariants(id, ghost);
        }
    }

    /// The members at a rate, which are about to change.
    #[inline]
    fn edit(&mut self, rate: Rate, id: CreatureId, outbox: &mut Outbox) -> &mut Members {
        let members =
            if rate == Rate::Full { &mut self.members } else { &mut self.thinned(rate).members };
        outbox.note_membership_change(id, members);
        members
    }

    #[inline]
    fn thinned(&mut self, rate: Rate) -> &mut Thinned {
        let number = self.members.channel_number();
        let create = || Box::new([Rate::Half, Rate::Slow].map(|rate| Thinned::new(rate, number)));
        &mut self.thinned.get_or_insert_with(create)[rate as usize - 1]
    }

    #[inline]
    fn all_thinned(&mut self) -> &mut [Thinned] {
        self.thinned.as_deref_mut().map_or(&mut [], |both| both)
    }

    /// A gateway may replace a move that it has not yet sent with a later one of the same creature.
    #[inline]
    fn move_delivery(&self) -> Delivery {
        Delivery::Latest(self.members.channel_number())
    }
}

#[inline]
fn send_spawn(observer: Handle, id: CreatureId, ghost: &Ghost, outbox: &mut Outbox) {
    outbox.send_spawn(observer, id.ghost_id(), ghost);
    outbox.commands.stats.spawns += 1;
}

#[inline]
fn send_despawn(observer: Handle, id: CreatureId, outbox: &mut Outbox) {
    outbox.send_news(Delivery::Reliable, observer, &ToClient::Despawn(id.ghost_id()));
    outbox.commands.stats.despawns += 1;
}

fn despawn_for_all(members: &mut Members, id: CreatureId, outbox: &mut Outbox) {
    outbox.commands.stats.despawns += members.len() as u64;
    outbox.broadcast(Delivery::Reliable, members, None, &ToClient::Despawn(id.ghost_id()));
    members.close(outbox.commands.batch);
}
