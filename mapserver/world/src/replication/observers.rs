//! The clients that have one creature as a ghost.
//!
//! The creature's own tasks send its spawns, updates and despawns, and change its channel. So a
//! client gets them in order, and never hears of a creature that it does not know. Each observer
//! is in exactly one channel: that of its rate.

use fangate_backend::{Delivery, Handle, LazyChannel, Message};
use fangate_map_messages::{Event, Ghost, ToClient};
use glam::Vec2;

use super::background::KEEP_TICKS;
use super::compact::Compact;
use super::half_rate::HalfRate;
use super::members::Members;
use super::outbox::Outbox;
use crate::id::CreatureId;
use crate::prefetch::prefetch;
use crate::space::traffic::{FRAME_BYTES, Published, Rate, SHORT_MOVE_BYTES};

/// What is asked of a creature on behalf of its observers.
pub(crate) enum ObserverTask {
    /// Spawn for this client, then add it.
    Observe(Handle),
    /// Send this observer the last move again.
    Refresh(Handle),
    /// Remove an observer whose client has gone, at whatever rate it has. Nothing is sent.
    Forget(Handle),
    /// Move an observer to another rate, or spawn for a client that has had none. `from` is trusted:
    /// a scope's tasks arrive in order, and nothing else changes its client's rate.
    SetRate { observer: Handle, from: Option<Rate>, to: Rate },
    /// Remove an observer whose rate is known, then despawn.
    Despawn { observer: Handle, rate: Rate },
    /// Remove an observer at the compact rate, and leave the creature in its background.
    Demote(Handle),
    /// Send the move that the half rate has held back. This is a timer.
    Release,
    /// Report an eager channel's changes, at the end of the tick.
    Sync,
}

impl ObserverTask {
    /// Whether the task only removes an observer, and so does not read the ghost's state.
    #[inline]
    pub fn is_despawn(&self) -> bool {
        matches!(self, Self::Forget(_) | Self::Despawn { .. } | Self::Demote(_))
    }
}

/// The observers of one creature. Each method takes the `id` of that creature, and its `ghost` as
/// observers know it.
pub(crate) struct Observers {
    /// The observers at the full rate.
    members: Members,
    /// The observers at other rates. This is allocated for the first of them, since most creatures
    /// never have one.
    others: Option<Box<OtherRates>>,
}

struct OtherRates {
    compact: Compact,
    half: HalfRate,
}

impl OtherRates {
    #[inline]
    fn members(&mut self) -> [&mut Members; 2] {
        [&mut self.compact.members, &mut self.half.members]
    }
}

impl Observers {
    pub fn new(channel_number: u64) -> Self {
        Self { members: Members::new(channel_number), others: None }
    }

    /// Starts loading the changes of members that a message would first have to report.
    #[inline]
    pub fn prefetch_for_publishing(&self) {
        self.members.prefetch_changes();
        if let Some(others) = &self.others {
            prefetch(&**others);
        }
    }

    /// The channel of the full rate, for its size in memory.
    pub fn full_rate_channel(&self) -> &LazyChannel {
        self.members.channel_so_far()
    }

    /// A copy of the channel of each rate that has had an observer.
    pub fn channels(&self) -> impl Iterator<Item = (Rate, LazyChannel)> {
        let others = self.others.iter().flat_map(|it| [&it.compact.members, &it.half.members]);
        let channels = [&self.members].into_iter().chain(others).map(Members::to_channel);
        [Rate::Full, Rate::Compact, Rate::Half].into_iter().zip(channels)
    }

    /// Starts loading what `task` changes into the processor's cache.
    #[inline]
    pub fn prefetch_for(&self, task: &ObserverTask) {
        let prefetch_rate = |rate: Rate| match (rate, &self.others) {
            (Rate::Full, _) => self.members.prefetch_pending(),
            // Reading these to find their lists would wait for memory.
            (Rate::Compact, Some(others)) => prefetch(&others.compact.members),
            (Rate::Half, Some(others)) => prefetch(&others.half.members),
            (_, None) => {}
        };
        match *task {
            ObserverTask::Observe(_) | ObserverTask::Forget(_) => self.members.prefetch_list(),
            ObserverTask::Despawn { rate, .. } => prefetch_rate(rate),
            ObserverTask::Demote(_) => prefetch_rate(Rate::Compact),
            ObserverTask::SetRate { from, to, .. } => {
                prefetch_rate(to);
                if let Some(from) = from {
                    prefetch_rate(from);
                }
            }
            ObserverTask::Refresh(_) | ObserverTask::Release | ObserverTask::Sync => {}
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
                if to == Rate::Compact {
                    // Short moves count from the last position that the client is sure to have.
                    let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
                    outbox.send_news(Delivery::Reliable, observer, &moved);
                } else if from == Rate::Half {
                    self.others().half.catch_up(observer, id, ghost, &mut outbox);
                }
                self.edit(to, id, &mut outbox).note_join(observer);
                outbox.commands.stats.rate_changes += 1;
            }
            ObserverTask::Refresh(observer) => {
                let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
                outbox.send_news(self.move_delivery(), observer, &moved);
                outbox.commands.stats.refreshes += 1;
            }
            ObserverTask::Forget(observer) => {
                self.edit(Rate::Full, id, &mut outbox).remove(observer);
                if let Some(others) = &mut self.others {
                    others.compact.own_client.take_if(|own| *own == observer);
                    for members in others.members() {
                        outbox.note_membership_change(id, members);
                        members.remove(observer);
                    }
                }
            }
            ObserverTask::Despawn { observer, rate } => {
                self.edit(rate, id, &mut outbox).note_leave(observer);
                send_despawn(observer, id, &mut outbox);
            }
            ObserverTask::Demote(observer) => {
                self.edit(Rate::Compact, id, &mut outbox).note_leave(observer);
                let demoted = ToClient::demoted(id.ghost_id(), KEEP_TICKS);
                outbox.send_news(Delivery::Reliable, observer, &demoted);
                outbox.commands.stats.despawns += 1;
            }
            ObserverTask::Release => self.others().half.release(id, ghost, &mut outbox),
            ObserverTask::Sync => {
                for members in self.all_members() {
                    members.channel().sync(outbox.commands.batch);
                }
            }
        }
    }

    /// Moves the creature's own client from the full rate to the compact one. That client is sent no
    /// moves of it, so it needs no position to count from.
    pub fn make_own_client_compact(&mut self, client: Handle, id: CreatureId, mut outbox: Outbox) {
        self.edit(Rate::Full, id, &mut outbox).note_leave(client);
        self.edit(Rate::Compact, id, &mut outbox).note_join(client);
        self.others().compact.own_client = Some(client);
    }

    /// Tells all but the creature's `own_client` of the ghost's motion.
    #[inline]
    pub fn publish_move(
        &mut self,
        id: CreatureId,
        ghost: &Ghost,
        mut own_client: Option<Handle>,
        mut outbox: Outbox,
    ) {
        let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
        let delivery = self.move_delivery();
        let mut compact_bytes = None;
        if let Some(OtherRates { compact, half }) = self.others.as_deref_mut() {
            let except = own_client.take_if(|own| compact.own_client == Some(*own));
            compact_bytes = compact.publish(delivery, except, &moved, &mut outbox);
            half.note_move(id, ghost, &mut outbox);
        }
        if !self.members.is_empty() {
            outbox.broadcast(delivery, &mut self.members, own_client, &moved);
        }
        outbox.meter(id, || {
            let motion = ghost.motion.unpack();
            Published::Move {
                velocity: Vec2::from_angle(motion.heading) * motion.speed,
                compact_bytes: compact_bytes.unwrap_or(SHORT_MOVE_BYTES) as u8,
            }
        });
    }

    /// Publishes an event under the ghost's next sequence number.
    pub fn publish_event(
        &mut self,
        id: CreatureId,
        ghost: &mut Ghost,
        event: Event,
        mut outbox: Outbox,
    ) {
        ghost.sequence = ghost.sequence.wrapping_add(1);
        let message = ToClient::event(id.ghost_id(), ghost.sequence, outbox.tick, event);
        let bytes = outbox.broadcast(Delivery::Reliable, &mut self.members, None, &message);
        let mut compact_bytes = bytes;
        if let Some(OtherRates { compact, half }) = self.others.as_deref_mut() {
            let sent = compact.publish(Delivery::Reliable, None, &message, &mut outbox);
            compact_bytes = sent.unwrap_or(bytes);
            if !half.members.is_empty() {
                outbox.broadcast(Delivery::Reliable, &mut half.members, None, &message);
            }
        }
        outbox.meter(id, || Published::Event { bytes, compact_bytes });
    }

    /// Tells the observers that know the message that the creature's cast has ended early.
    pub fn publish_cancelled_cast(&mut self, id: CreatureId, mut outbox: Outbox) {
        if let Some(others) = &mut self.others {
            let message = ToClient::cast_cancelled(id.ghost_id(), outbox.tick);
            outbox.broadcast(Delivery::Reliable, &mut others.compact.members, None, &message);
        }
    }

    /// Like [`Self::publish_event`], for an event that names a hidden creature. The observers that
    /// `may_see` that one get the first of its `versions`, and the others the second.
    pub fn publish_event_apart(
        &mut self,
        id: CreatureId,
        ghost: &mut Ghost,
        versions: [Event; 2],
        may_see: impl Fn(Handle) -> bool,
        mut outbox: Outbox,
    ) {
        ghost.sequence = ghost.sequence.wrapping_add(1);
        let [named, nameless] =
            versions.map(|it| ToClient::event(id.ghost_id(), ghost.sequence, outbox.tick, it));
        let observers = self.all_members().flat_map(|members| members.channel().members());
        let (seeing, others): (Vec<_>, Vec<_>) = observers.partition(|it| may_see(*it));
        if let Some(rates) = &mut self.others {
            // Both versions have the ordinary form, which the encoder does not get to see.
            rates.compact.encoder = Default::default();
        }
        let bytes = outbox.multicast(&seeing, &named);
        outbox.multicast(&others, &nameless);
        outbox.meter(id, || Published::Event { bytes, compact_bytes: bytes });
    }

    /// Sends a message that is encoded already, as those of the rules are.
    pub fn publish_encoded(&mut self, id: CreatureId, message: Message, mut outbox: Outbox) {
        for members in self.all_members() {
            outbox.commands.broadcast(members, None, message);
        }
        let bytes = FRAME_BYTES + message.payload.len() as u32;
        outbox.meter(id, || Published::Event { bytes, compact_bytes: bytes });
    }

    /// Despawns the creature for all, and closes its channels.
    pub fn close(&mut self, id: CreatureId, mut outbox: Outbox) {
        for members in self.all_members() {
            despawn_for_all(members, id, &mut outbox);
        }
    }

    /// Returns the members at a rate, and notes that they are about to change.
    #[inline]
    fn edit(&mut self, rate: Rate, id: CreatureId, outbox: &mut Outbox) -> &mut Members {
        let members = match rate {
            Rate::Full => &mut self.members,
            Rate::Compact => &mut self.others().compact.members,
            Rate::Half => &mut self.others().half.members,
        };
        outbox.note_membership_change(id, members);
        members
    }

    #[inline]
    fn others(&mut self) -> &mut OtherRates {
        let number = self.members.channel_number();
        self.others.get_or_insert_with(|| {
            Box::new(OtherRates { compact: Compact::new(number), half: HalfRate::new(number) })
        })
    }

    /// Returns the member list of each rate that has had an observer.
    fn all_members(&mut self) -> impl Iterator<Item = &mut Members> {
        let others = self.others.iter_mut().flat_map(|others| others.members());
        [&mut self.members].into_iter().chain(others)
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
