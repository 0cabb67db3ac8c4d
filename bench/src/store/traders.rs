//! Bots that pay each other and change maps.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fangate_client::Event;

use super::MAPS;
use super::market::{ENTERED, PAID, PAY, ROLLED_BACK, TRAVEL};
use crate::gateway::Access;
use crate::load::Load;
use crate::pool::{Heard, Pool};
use crate::progress::Progress;
use crate::site::{ROUTE, Site};

/// The time between one bot's turns.
const TURN_INTERVAL: Duration = Duration::from_millis(500);
/// One turn in this many is a portal.
const TURNS_PER_PORTAL: u32 = 60;
const LOGINS_AT_ONCE: usize = 200;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(super) struct Trader {
    /// Present exactly while it has a character.
    map: Option<usize>,
    /// Present exactly from its route going down until it has a character again.
    down_since: Option<Instant>,
    /// Its payments that a map has confirmed.
    pub confirmed: u64,
}

pub(super) struct Traders {
    pool: Pool,
    pub traders: Vec<Trader>,
    pub transfers: u64,
    /// How often a character has come back without its last save.
    pub rollbacks: u64,
    /// The longest that any has been without a character since this was last taken.
    pub longest_pause: Duration,
    /// Those that a map has kicked and that have logged in again.
    pub logins_again: u64,
    closed: Vec<(usize, String)>,
    access: Access,
    random: fastrand::Rng,
    next_turn: Instant,
    turns: usize,
}

pub(super) fn user(bot: usize) -> String {
    format!("bot{}", bot + 1)
}

impl Traders {
    pub fn connect(access: &Access, count: usize, load: &Load) -> Result<Self> {
        crate::host::check_descriptors(count)?;
        let mut all = Self {
            pool: Pool::new(&load.sources)?,
            traders: Vec::new(),
            transfers: 0,
            rollbacks: 0,
            longest_pause: Duration::ZERO,
            logins_again: 0,
            closed: Vec::new(),
            access: access.clone(),
            random: fastrand::Rng::with_seed(1),
            next_turn: Instant::now(),
            turns: 0,
        };
        let progress = Progress::counting("logging in", count);
        for bot in 0..count {
            all.pool
                .connect(access.address, access.bot(&Site::claims(&user(bot), MAPS[bot % 2]))?)?;
            all.traders.push(Trader::default());
            if (bot + 1) % LOGINS_AT_ONCE == 0 || bot + 1 == count {
                all.wait_until(false, Self::are_all_in)?;
                progress.set_count(bot);
            }
        }
        Ok(all)
    }

    pub fn are_all_in(&self) -> bool {
        self.traders.iter().all(|trader| trader.map.is_some())
    }

    /// Unlike [`Self::are_all_in`], it overlooks those who are in a portal.
    pub fn are_all_back(&self) -> bool {
        self.traders.iter().all(|trader| trader.down_since.is_none())
    }

    pub fn confirmed(&self) -> u64 {
        self.traders.iter().map(|trader| trader.confirmed).sum()
    }

    pub fn play_for(&mut self, length: Duration, is_trading: bool) -> Result<()> {
        let end = Instant::now() + length;
        while Instant::now() < end {
            self.turn(is_trading)?;
        }
        Ok(())
    }

    pub fn wait_until(
        &mut self,
        is_trading: bool,
        mut condition: impl FnMut(&Self) -> bool,
    ) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !condition(self) {
            let missing = self.traders.iter().filter(|trader| trader.map.is_none()).count();
            ensure!(
                Instant::now() < deadline,
                "waited for {PATIENCE:?}; {missing} bots have no character"
            );
            self.play_for(Duration::from_millis(5), is_trading)?;
        }
        Ok(())
    }

    fn turn(&mut self, is_trading: bool) -> Result<()> {
        let now = Instant::now();
        // Turns that are long overdue are given up, so that they do not count as a burst.
        self.next_turn = self.next_turn.max(now - TURN_INTERVAL / 5);
        while is_trading && self.next_turn <= now {
            self.next_turn += TURN_INTERVAL / self.traders.len() as u32;
            self.turns += 1;
            self.act(self.turns % self.traders.len());
        }
        self.pool.turn(
            now + Duration::from_millis(2),
            &mut |bot: usize, now: Instant, heard: Heard<'_>| {
                let trader = &mut self.traders[bot];
                match heard {
                    Heard::Message { kind: PAID, .. } => trader.confirmed += 1,
                    Heard::Message { kind: ROLLED_BACK, .. } => self.rollbacks += 1,
                    Heard::Message { kind: ENTERED, payload } => {
                        trader.map = MAPS.iter().position(|map| map.as_bytes() == payload);
                        let pause = trader.down_since.take().map(|since| now - since);
                        self.longest_pause = self.longest_pause.max(pause.unwrap_or_default());
                    }
                    Heard::Other(Event::Transferred { .. }) => {
                        self.transfers += 1;
                        trader.map = None;
                    }
                    Heard::Other(Event::RouteDown { .. }) => {
                        trader.map = None;
                        trader.down_since.get_or_insert(now);
                    }
                    Heard::Closed(cause) => {
                        trader.map = None;
                        self.closed.push((bot, cause));
                    }
                    _ => {}
                }
            },
        )?;
        for (bot, cause) in std::mem::take(&mut self.closed) {
            self.logins_again += 1;
            if self.logins_again > 10 * self.traders.len() as u64 {
                bail!("the bots keep being closed: {cause}");
            }
            let client = self.access.bot(&Site::claims(&user(bot), MAPS[bot % 2]))?;
            self.pool.reconnect(bot, self.access.address, client)?;
        }
        Ok(())
    }

    fn act(&mut self, bot: usize) {
        let Some(map) = self.traders[bot].map else { return };
        let (kind, name) = if self.random.u32(..TURNS_PER_PORTAL) == 0 {
            (TRAVEL, MAPS[1 - map].to_owned())
        } else {
            let mut others = (0..8).map(|_| self.random.usize(..self.traders.len()));
            let is_near = |other: &usize| *other != bot && self.traders[*other].map == Some(map);
            let Some(partner) = others.find(is_near) else { return };
            (PAY, user(partner))
        };
        // A send fails only if the route or the connection is down, which is heard of.
        let _ = self.pool.with(bot, |client| client.send(ROUTE, kind, name.as_bytes()));
    }
}
