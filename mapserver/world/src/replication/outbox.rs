//! Turns messages for clients into commands for the gateways, and counts them.

use std::time::Duration;

use fangate_backend::{Batch, Delivery, Handle, Message};
use fangate_map_messages::{Ghost, GhostId, TICKS_PER_SECOND, ToClient};

use super::members::Members;
use crate::id::CreatureId;
use crate::settings::Broadcast;
use crate::space::replica::RegionTask;
use crate::space::traffic::{FRAME_BYTES, Published};
use crate::stats::Stats;

/// How many later ticks the news of a ghost may wait for at a gateway, to share a packet with them.
const GHOST_WAIT_TICKS: u64 = 2;
/// The same as a time, with a margin in which the last of those ticks gets to the gateway.
const GHOST_WAIT: Duration =
    Duration::from_millis(GHOST_WAIT_TICKS * 1000 / TICKS_PER_SECOND as u64 + 3);

/// The tick by which clients set their clocks: the latest whose news has had all of its wait.
///
/// A client draws ghosts a fixed time behind its clock, and what the gap between two moves leaves of
/// that time absorbs the network's jitter. With the present tick, the wait would use up that margin.
/// The map allows for the wait here because a shipped client cannot be changed to do so.
pub(crate) fn client_clock(tick: u64) -> u32 {
    tick.saturating_sub(GHOST_WAIT_TICKS) as u32
}

/// How far behind the map's newest tick clients draw other creatures: 150 ms behind their clocks.
pub(crate) const DRAWING_DELAY_TICKS: u32 = GHOST_WAIT_TICKS as u32 + 9;

/// What a worker's outbox keeps from task to task.
#[derive(Default)]
pub(crate) struct OutboxBuffers {
    /// A reused buffer for one message. Its bytes mean nothing after the call that wrote them.
    encoding: Vec<u8>,
    /// Creatures whose eager channels changed in this tick.
    pub unsynced: Vec<CreatureId>,
    /// The timers that half rates asked for in this tick, each with the tick at which it is due.
    pub releases: Vec<(u64, CreatureId)>,
}

/// Takes the messages that one task sends to clients.
pub(crate) struct Outbox<'a> {
    /// The low bits of this tick, as messages carry them.
    pub(super) tick: u16,
    pub(super) now: u64,
    pub(super) commands: Commands<'a>,
    buffers: &'a mut OutboxBuffers,
    /// This is `None` unless the world limits what clients are sent.
    region_tasks: Option<&'a mut Vec<RegionTask>>,
}

impl<'a> Outbox<'a> {
    #[inline]
    pub fn new(
        tick: u64,
        mode: Broadcast,
        batch: &'a mut Batch,
        stats: &'a mut Stats,
        buffers: &'a mut OutboxBuffers,
        region_tasks: Option<&'a mut Vec<RegionTask>>,
    ) -> Self {
        let commands = Commands { mode, batch, stats };
        Self { tick: tick as u16, now: tick, commands, buffers, region_tasks }
    }

    /// Sends reliably to one client, at once.
    #[inline]
    pub fn send(&mut self, to: Handle, message: &ToClient) {
        let payload = &mut self.buffers.encoding;
        let kind = message.encode(payload);
        self.commands.send(to, Message::reliable(kind, payload));
    }

    /// Asks the gateway to send at once the news of ghosts that waits for a client, since the
    /// latest concerns that client.
    pub fn hurry(&mut self, client: Handle) {
        self.commands.batch.hurry([client]);
    }

    /// Like [`Self::hurry`] for many clients, with one command for each link.
    pub fn hurry_all(&mut self, clients: impl IntoIterator<Item = Handle>) {
        self.commands.batch.hurry(clients);
    }

    /// Sends one client a message that is encoded already, as those of the rules are.
    pub fn send_encoded(&mut self, to: Handle, message: Message) {
        self.commands.send(to, message);
    }

    /// Sends one client news of a ghost, which may wait.
    #[inline]
    pub(super) fn send_news(&mut self, delivery: Delivery, to: Handle, message: &ToClient) {
        let payload = &mut self.buffers.encoding;
        let kind = message.encode(payload);
        self.commands.send(to, Message::new(kind, payload, delivery).may_wait(GHOST_WAIT));
    }

    /// Like [`Self::send_news`] for a [`ToClient::Spawn`], without cloning the ghost.
    #[inline]
    pub(super) fn send_spawn(&mut self, to: Handle, id: GhostId, ghost: &Ghost) {
        let payload = &mut self.buffers.encoding;
        let kind = ghost.encode_spawn(id, self.tick, payload);
        self.commands.send(to, Message::reliable(kind, payload).may_wait(GHOST_WAIT));
    }

    /// Sends news of a ghost, which may wait, to the members of a channel. `except` must be one of
    /// them. Returns the bytes that each gets.
    #[inline]
    pub(super) fn broadcast(
        &mut self,
        delivery: Delivery,
        members: &mut Members,
        except: Option<Handle>,
        message: &ToClient,
    ) -> u32 {
        self.broadcast_with(members, except, |payload| (message.encode(payload), delivery))
    }

    /// Like [`Self::broadcast`] for a message that `encode` writes. `encode` returns the message's
    /// kind and its delivery class.
    #[inline]
    pub(super) fn broadcast_with(
        &mut self,
        members: &mut Members,
        except: Option<Handle>,
        encode: impl FnOnce(&mut Vec<u8>) -> (u32, Delivery),
    ) -> u32 {
        let payload = &mut self.buffers.encoding;
        let (kind, delivery) = encode(payload);
        let message = Message::new(kind, payload, delivery).may_wait(GHOST_WAIT);
        self.commands.broadcast(members, except, message);
        FRAME_BYTES + payload.len() as u32
    }

    /// Sends an event, which may wait, to these clients. Returns the bytes that each gets.
    pub(super) fn multicast(&mut self, to: &[Handle], message: &ToClient) -> u32 {
        let payload = &mut self.buffers.encoding;
        let kind = message.encode(payload);
        let message = Message::reliable(kind, payload).may_wait(GHOST_WAIT);
        self.commands.batch.multicast(to.iter().copied(), message);
        self.commands.count(to.len(), message);
        FRAME_BYTES + payload.len() as u32
    }

    /// Tells the replicas what a creature has published, if scoping needs to know.
    #[inline]
    pub(super) fn meter(&mut self, id: CreatureId, published: impl FnOnce() -> Published) {
        if let Some(region_tasks) = &mut self.region_tasks {
            region_tasks.push(RegionTask::Published(id, published()));
        }
    }

    /// Sets the timer of a creature's half rate, for a later tick.
    pub(super) fn release_at(&mut self, tick: u64, id: CreatureId) {
        self.buffers.releases.push((tick, id));
    }

    /// Has an eager channel synced at the end of the tick, so that it reports all of the tick's
    /// changes together. Call this before changing its members.
    #[inline]
    pub(super) fn note_membership_change(&mut self, owner: CreatureId, members: &Members) {
        if self.commands.mode == Broadcast::Eager && members.is_synced() {
            self.buffers.unsynced.push(owner);
        }
    }
}

/// The part of an outbox that takes encoded messages.
pub(super) struct Commands<'a> {
    mode: Broadcast,
    pub batch: &'a mut Batch,
    pub stats: &'a mut Stats,
}

impl Commands<'_> {
    #[inline]
    fn send(&mut self, to: Handle, message: Message) {
        self.batch.send(to, message);
        self.count(1, message);
    }

    /// Sends a message to all members but `except`, which must be one of them.
    #[inline]
    pub fn broadcast(&mut self, members: &mut Members, except: Option<Handle>, message: Message) {
        let recipients = members.len().saturating_sub(except.is_some().into());
        if recipients == 0 {
            return;
        }
        let channel = members.channel();
        let others = || channel.members().filter(|member| Some(*member) != except);
        match self.mode {
            Broadcast::Unicast => {
                for member in others() {
                    self.batch.send(member, message);
                }
            }
            Broadcast::List => self.batch.multicast(others(), message),
            Broadcast::Eager | Broadcast::Lazy => channel.publish(self.batch, except, message),
        }
        self.count(recipients, message);
    }

    #[inline]
    fn count(&mut self, recipients: usize, message: Message) {
        self.stats.deliveries += recipients as u64;
        self.stats.delivered_bytes += (recipients * message.payload.len()) as u64;
    }
}
