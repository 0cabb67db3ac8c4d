//! A world with scripted players in place of a gateway. Only the world's own work is timed.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fangate_backend::{Attachment, Bytes, Event, Handle, LinkId};
use fangate_map::messages::{TICKS_PER_SECOND, ToClient, ToServer};
use fangate_map::world::{Stats, World, WorldBuilder, sim};
use fangate_wire::link::FromBackend;

use super::field::Walker;
use crate::host;

pub(super) const LINK: LinkId = LinkId::new(1);
pub(super) const TICKS_PER_STEP: usize = 6;
/// Players log in over this many ticks.
const LOGIN_TICKS: usize = 30;

pub(super) const TICK: Duration = Duration::from_nanos(1_000_000_000 / TICKS_PER_SECOND as u64);

pub(super) fn ticks_in(duration: Duration) -> u32 {
    (duration.div_duration_f64(TICK).round() as u32).max(1)
}

pub(super) fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Pins each of a world's `threads` to a core of its own, and this thread to the first of `cores`.
pub(super) fn pinned(world: WorldBuilder, cores: &[usize], threads: usize) -> Result<WorldBuilder> {
    ensure!(cores.len() >= threads, "this needs {threads} cores, and may use {}", cores.len());
    host::pin(&cores[..1])?;
    let cores = cores.to_vec();
    Ok(world
        .on_thread_start(move |thread| host::pin(&[cores[thread]]).expect("the core is allowed")))
}

/// What the ticks since warm-up have cost.
#[derive(Default)]
pub(super) struct Costs {
    /// Each tick, from the first message taken to the last command encoded.
    pub ticks: Vec<Duration>,
    /// The part of the ticks' time that went into routing clients' messages.
    pub intake: Duration,
    /// The CPU time of all threads during the ticks.
    pub cpu: Duration,
    /// Link bytes of joins, leaves and closes.
    pub membership_bytes: u64,
}

impl Costs {
    pub fn total(&self) -> Duration {
        self.ticks.iter().sum()
    }

    pub fn mean(&self) -> Duration {
        self.total() / self.ticks.len() as u32
    }

    pub fn p99(&self) -> Duration {
        let mut ticks = self.ticks.clone();
        ticks.sort();
        ticks[(ticks.len() * 99).div_ceil(100) - 1]
    }
}

/// Messages for the next tick. Like those from a link, they share one buffer.
#[derive(Default)]
pub(super) struct Inputs {
    bytes: Vec<u8>,
    /// Each message's player, kind and length.
    pub messages: Vec<(usize, u32, usize)>,
    payload: Vec<u8>,
}

impl Inputs {
    pub fn send(&mut self, player: usize, message: ToServer) {
        let kind = message.encode(&mut self.payload);
        self.bytes.extend_from_slice(&self.payload);
        self.messages.push((player, kind, self.payload.len()));
    }

    pub fn events(&mut self) -> Vec<Event> {
        let mut bytes = Bytes::from(std::mem::take(&mut self.bytes));
        let event = |(player, kind, length)| Event::Message {
            handle: handle(player),
            kind,
            payload: bytes.split_to(length),
        };
        self.messages.drain(..).map(event).collect()
    }
}

pub(super) fn handle(player: usize) -> Handle {
    Handle::new(LINK, player as u64 + 1)
}

pub(super) struct ScriptedWorld {
    pub world: World,
    pub walkers: Vec<Walker>,
    pub inputs: Inputs,
    pub costs: Costs,
    /// The counters at the end of the warm-up.
    warm: Stats,
}

impl ScriptedWorld {
    /// Builds the world and logs the players in.
    pub fn new(world: WorldBuilder, players: u32) -> Result<Self> {
        Self::with_reader(world, players, |_| {})
    }

    /// Like [`Self::new`], and `read` gets every command of the logins.
    pub fn with_reader(
        world: WorldBuilder,
        players: u32,
        mut read: impl FnMut(FromBackend),
    ) -> Result<Self> {
        let mut world = world.stopwatch(fangate_map::stopwatch).build()?;
        sim::isolate(&mut world);
        let walkers = (0..players.into()).map(Walker::new).collect();
        let mut rig = Self {
            world,
            walkers,
            inputs: Inputs::default(),
            costs: Costs::default(),
            warm: Stats::default(),
        };
        for tick in 0..LOGIN_TICKS {
            for player in (tick..players as usize).step_by(LOGIN_TICKS) {
                let attachment = Attachment::new(handle(player), format!("bot{}", player + 1));
                rig.world.handle(Event::Attached(Box::new(attachment)));
            }
            rig.tick_and_read(|_, _| {}, &mut read);
        }
        Ok(rig)
    }

    /// Ends the warm-up.
    pub fn start_measuring(&mut self) {
        self.costs = Costs::default();
        self.warm = self.world.stats();
    }

    /// The world's counters since the warm-up.
    pub fn stats(&self) -> Stats {
        self.world.stats().since(&self.warm)
    }

    /// How many ghosts a player has, on average.
    pub fn ghosts_per_player(&self) -> f64 {
        let stats = self.world.stats();
        (stats.spawns - stats.despawns) as f64 / self.walkers.len() as f64
    }

    /// Calls `turn` for a sixth of the players, so that each player acts ten times a second.
    pub fn script(&mut self, mut turn: impl FnMut(usize, &mut Walker, &mut Inputs)) {
        let first = self.world.stats().ticks as usize % TICKS_PER_STEP;
        for (player, walker) in
            self.walkers.iter_mut().enumerate().skip(first).step_by(TICKS_PER_STEP)
        {
            turn(player, walker, &mut self.inputs);
        }
    }

    /// Runs a tick. `hear` gets each message that was sent to one player alone.
    pub fn tick(&mut self, hear: impl FnMut(usize, &ToClient)) {
        self.tick_and_read(hear, |_| {});
    }

    /// Like [`Self::tick`], and `read` gets every command.
    pub fn tick_and_read(
        &mut self,
        mut hear: impl FnMut(usize, &ToClient),
        mut read: impl FnMut(FromBackend),
    ) {
        let events = self.inputs.events();
        let cpu = host::own_cpu_time();
        let start = Instant::now();
        self.world.handle_all_for(0, events);
        self.costs.intake += start.elapsed();
        let batch = self.world.tick();
        self.costs.ticks.push(start.elapsed());
        self.costs.cpu += host::own_cpu_time() - cpu;
        sim::for_each_command(batch, LINK, |command, bytes| {
            match command {
                FromBackend::Send { handle, message } => {
                    if let Ok(message) = ToClient::decode(message.kind, message.payload) {
                        self.walkers[handle as usize - 1].hear(&message);
                        hear(handle as usize - 1, &message);
                    }
                }
                FromBackend::Join { .. }
                | FromBackend::Leave { .. }
                | FromBackend::CloseChannel(_) => {
                    self.costs.membership_bytes += bytes as u64;
                }
                _ => {}
            }
            read(command);
        });
    }
}
