//! A gateway's channels and all of its clients, reduced to what `battle` checks and counts.

use std::collections::BTreeMap;

use fangate_backend::{Channel, Message};
use fangate_map::messages::{Event, GhostId, Short, TICKS_PER_SECOND, ToClient, View, Violation};
use fangate_wire::link::FromBackend;
use hashbrown::HashMap;

/// A ghost that comes back within this many ticks of its despawn has flickered.
const FLICKER_TICKS: u16 = TICKS_PER_SECOND as u16;

/// About this many clients keep a whole view, with its background. All would not fit in memory.
const VIEWERS: usize = 200;

/// What has been delivered of one kind of message.
#[derive(Clone, Copy, Default)]
pub(super) struct Volume {
    pub messages: u64,
    /// The messages' bytes, with the frames around them.
    pub bytes: u64,
}

/// What one client knows of one creature.
#[derive(Clone, Copy, Default)]
struct Knowledge {
    is_ghost: bool,
    sequence: u8,
    /// The tick at which the client last heard of a move, or else of the despawn. 0 means never.
    heard_at: u16,
}

#[derive(Clone, Default)]
pub(super) struct Listener {
    pub own_id: GhostId,
    /// The number of ghosts, apart from the player's own.
    pub ghosts: u32,
    /// The most bytes in any 60 ticks in a row.
    pub busiest_second: u32,
    pub bytes: u64,
    last_second: u32,
}

/// Players are numbered from 0, and are the only creatures.
pub(super) struct Audience {
    pub listeners: Vec<Listener>,
    /// A row for each creature, with a column for each player.
    knowledge: Vec<Knowledge>,
    channels: HashMap<u64, Vec<u32>>,
    /// Each player's bytes in each of the last 60 ticks.
    recent_bytes: Vec<Vec<u32>>,
    /// The whole views of the players whose numbers are multiples of `viewer_stride`.
    views: Vec<View>,
    viewer_stride: u32,
    /// If it is being recorded, all that player 0 is sent: a line of tick, kind and hex for each message.
    pub recording: Option<String>,
    pub volumes: BTreeMap<&'static str, Volume>,
    tick: u32,
    pub flickers: u64,
    pub first_violation: Option<Violation>,
}

impl Audience {
    pub fn new(players: usize) -> Self {
        let viewer_stride = players.div_ceil(VIEWERS);
        Self {
            views: vec![View::default(); players.div_ceil(viewer_stride)],
            viewer_stride: viewer_stride as u32,
            recording: None,
            volumes: BTreeMap::new(),
            listeners: vec![Listener::default(); players],
            knowledge: vec![Knowledge::default(); players * (players + 1)],
            channels: HashMap::new(),
            recent_bytes: vec![vec![0; players]; TICKS_PER_SECOND as usize],
            tick: 1,
            flickers: 0,
            first_violation: None,
        }
    }

    /// Ends the warm-up.
    pub fn start_measuring(&mut self) {
        self.flickers = 0;
        self.volumes.clear();
        for listener in &mut self.listeners {
            listener.busiest_second = 0;
            listener.bytes = 0;
        }
    }

    /// The players that keep a whole view, each with that view.
    pub fn views(&self) -> impl Iterator<Item = (usize, &View)> {
        (0..).step_by(self.viewer_stride as usize).zip(&self.views)
    }

    /// Whether `player` has heard of a move of `mover`, or had its spawn, in the last `ticks`.
    pub fn has_heard_within(&self, player: usize, mover: usize, ticks: u16) -> bool {
        let row = self.listeners[mover].own_id as usize * self.listeners.len();
        let knowledge = self.knowledge[row + player];
        knowledge.is_ghost && (self.tick as u16).wrapping_sub(knowledge.heard_at) <= ticks
    }

    pub fn apply(&mut self, command: FromBackend) {
        let player = |handle: u64| handle as u32 - 1;
        match command {
            FromBackend::Send { handle, message } => self.deliver([player(handle)], message),
            FromBackend::Publish { channel: Channel::Private(channel), except, message } => {
                let members = self.channels.remove(&channel).unwrap_or_default();
                let except = except.map(player);
                self.deliver(members.iter().copied().filter(|it| Some(*it) != except), message);
                self.channels.insert(channel, members);
            }
            FromBackend::Join { channel: Channel::Private(channel), handles } => {
                self.channels.entry(channel).or_default().extend(handles.into_iter().map(player));
            }
            FromBackend::Leave { channel: Channel::Private(channel), handles } => {
                let mut leaving: Vec<_> = handles.into_iter().map(player).collect();
                leaving.sort_unstable();
                let members = self.channels.entry(channel).or_default();
                members.retain(|member| leaving.binary_search(member).is_err());
            }
            FromBackend::CloseChannel(Channel::Private(channel)) => {
                self.channels.remove(&channel);
            }
            _ => {}
        }
    }

    /// Ends a tick. Call this after each tick's commands.
    pub fn end_tick(&mut self) {
        let this_tick = self.tick as usize % self.recent_bytes.len();
        let oldest = (this_tick + 1) % self.recent_bytes.len();
        for (player, listener) in self.listeners.iter_mut().enumerate() {
            let bytes = self.recent_bytes[this_tick][player];
            listener.bytes += u64::from(bytes);
            listener.last_second += bytes;
            listener.busiest_second = listener.busiest_second.max(listener.last_second);
            listener.last_second -= std::mem::take(&mut self.recent_bytes[oldest][player]);
        }
        self.tick += 1;
    }

    fn deliver(&mut self, players: impl IntoIterator<Item = u32>, message: Message) {
        // The client's frame has a length, a type and a kind before the payload.
        let length = 2 + message.payload.len() as u32;
        let bytes = length + length.ilog2() / 7 + 1;
        let decoded = ToClient::decode(message.kind, message.payload).ok();
        let this_tick = self.tick as usize % self.recent_bytes.len();
        let mut recipients = 0;
        for player in players {
            recipients += 1;
            self.recent_bytes[this_tick][player as usize] += bytes;
            if let (0, Some(recording)) = (player, &mut self.recording) {
                *recording +=
                    &format!("{} {} {}\n", self.tick, message.kind, hex::encode(message.payload));
            }
            let Some(decoded) = &decoded else { continue };
            let mut result = self.check(player as usize, decoded);
            if player.is_multiple_of(self.viewer_stride) {
                result =
                    result.and(self.views[(player / self.viewer_stride) as usize].apply(decoded));
            }
            if let Err(violation) = result {
                self.first_violation.get_or_insert(violation);
            }
        }
        let volume = self.volumes.entry(decoded.as_ref().map_or("other", kind_of)).or_default();
        volume.messages += recipients;
        volume.bytes += recipients * u64::from(bytes);
    }

    #[inline]
    fn check(&mut self, player: usize, message: &ToClient) -> Result<(), Violation> {
        let now = self.tick as u16;
        match *message {
            ToClient::Moved { id, .. } | ToClient::Short(Short::Move { id, .. }) => {
                self.ghost(player, id)?.heard_at = now;
            }
            ToClient::Event { id, sequence, .. }
            | ToClient::Short(
                Short::Casting { id, sequence, .. } | Short::Hurt { id, sequence, .. },
            ) => {
                let last = std::mem::replace(&mut self.ghost(player, id)?.sequence, sequence);
                let skipped = sequence.wrapping_sub(last).wrapping_sub(1);
                if skipped > 0 {
                    return Err(Violation::Gap { id, skipped });
                }
            }
            ToClient::Spawn { id, ref ghost, .. } => {
                let spawned = Knowledge { is_ghost: true, sequence: ghost.sequence, heard_at: now };
                let place = id as usize * self.listeners.len() + player;
                let before = std::mem::replace(&mut self.knowledge[place], spawned);
                if before.is_ghost {
                    return Err(Violation::SpawnedTwice(id));
                }
                let was_just_here =
                    before.heard_at != 0 && now.wrapping_sub(before.heard_at) <= FLICKER_TICKS;
                self.flickers += u64::from(was_just_here);
                let listener = &mut self.listeners[player];
                listener.ghosts += u32::from(id != listener.own_id);
            }
            ToClient::Despawn(id) | ToClient::Demoted { id, .. } => {
                *self.ghost(player, id)? = Knowledge { heard_at: now, ..Knowledge::default() };
                self.listeners[player].ghosts -= 1;
            }
            ToClient::Welcome(welcome) => self.listeners[player].own_id = welcome.id,
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn ghost(&mut self, player: usize, id: GhostId) -> Result<&mut Knowledge, Violation> {
        let knowledge = &mut self.knowledge[id as usize * self.listeners.len() + player];
        if knowledge.is_ghost { Ok(knowledge) } else { Err(Violation::Unknown(id)) }
    }
}

/// The row of the report in which a message counts.
fn kind_of(message: &ToClient) -> &'static str {
    match message {
        ToClient::Moved { .. } | ToClient::Short(Short::Move { .. }) => "moves",
        ToClient::Event { event: Event::Casting { .. }, .. }
        | ToClient::Short(Short::Casting { .. }) => "casts",
        ToClient::Event { event: Event::Hurt { .. }, .. } | ToClient::Short(Short::Hurt { .. }) => {
            "hits"
        }
        ToClient::Spawn { .. } => "spawns",
        ToClient::Despawn(_) | ToClient::Demoted { .. } => "despawns",
        ToClient::Snapshot(_) => "snapshots",
        _ => "other",
    }
}
