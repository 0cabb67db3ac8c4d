//! Bots that pay and write to each other, use their guilds, parties and ranks, and change maps.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fangate_client::Event;

use super::MAPS;
use super::answers::Answers;
use super::market::user;
use super::messages::{
    ANSWERED, ENTERED, PAID, PAY, REQUEST, ROLLED_BACK, Request, TRAVEL, answer, parse,
};
use crate::gateway::Access;
use crate::load::Load;
use crate::pool::{Heard, Pool};
use crate::progress::Progress;
use crate::site::{ROUTE, Site};

/// How often a bot pays, while it does nothing else.
const PAYMENTS_PER_SECOND: u32 = 2;
const SECONDS_PER_PORTAL: u32 = 30;
/// Turns that are longer overdue are given up, so that they do not count as a burst.
const MAX_DELAY: Duration = Duration::from_millis(100);
/// The pool reads a few sockets at a time. More turns between two reads would leave the answers unread.
const TURNS_AT_ONCE: usize = 4;
const LOGINS_AT_ONCE: usize = 200;
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// What the bots do with their turns, beside taking portals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    /// The bots do nothing.
    Rest,
    Payments,
    /// Letters, banks, parties and ranks.
    Requests,
    /// One turn in four is a payment.
    Both,
}

#[derive(Clone, Default)]
pub(super) struct Bot {
    /// The map that has the bot's character. `None` while it is in a portal, or its route is down.
    map: Option<usize>,
    /// When the bot's route went down. This is cleared once the bot has a character again.
    down_since: Option<Instant>,
    /// How many of this bot's payments a map has confirmed.
    pub confirmed: u64,
    /// The bot alternates deposits and withdrawals, so its guild's bank is never short.
    has_deposit: bool,
}

pub(super) struct Bots {
    pool: Pool,
    pub bots: Vec<Bot>,
    pub transfers: u64,
    /// How often a character has come back without its last save.
    pub rollbacks: u64,
    /// The longest that any bot has been without a character since this was last taken.
    pub longest_pause: Duration,
    /// How many bots have logged in again after a map kicked them.
    pub logins_again: u64,
    answers: Answers,
    /// How many requests each bot makes in a second.
    rate: u32,
    /// A request's stamp is the nanoseconds from this time until its turn was due.
    start: Instant,
    closed: Vec<(usize, String)>,
    access: Access,
    random: fastrand::Rng,
    next_turn: Instant,
    turns: usize,
}

impl Bots {
    pub fn connect(access: &Access, count: usize, rate: u32, load: &Load) -> Result<Self> {
        crate::host::check_descriptors(count)?;
        let mut all = Self {
            pool: Pool::new(&load.sources)?,
            bots: Vec::new(),
            transfers: 0,
            rollbacks: 0,
            longest_pause: Duration::ZERO,
            logins_again: 0,
            answers: Answers::since(0),
            rate,
            start: Instant::now(),
            closed: Vec::new(),
            access: access.clone(),
            random: fastrand::Rng::with_seed(1),
            next_turn: Instant::now(),
            turns: 0,
        };
        let progress = Progress::counting("logging in", count);
        for bot in 0..count {
            all.pool.connect(
                access.address,
                access.bot(&Site::claims(&user(bot), MAPS[bot % MAPS.len()]))?,
            )?;
            all.bots.push(Bot::default());
            if (bot + 1) % LOGINS_AT_ONCE == 0 || bot + 1 == count {
                all.wait_until(Activity::Rest, Self::are_all_in)?;
                progress.set_count(bot);
            }
        }
        Ok(all)
    }

    pub fn are_all_in(&self) -> bool {
        self.bots.iter().all(|state| state.map.is_some())
    }

    /// Whether every bot whose route went down has a character again. Unlike [`Self::are_all_in`],
    /// this ignores bots that are in a portal.
    pub fn are_all_back(&self) -> bool {
        self.bots.iter().all(|state| state.down_since.is_none())
    }

    pub fn confirmed(&self) -> u64 {
        self.bots.iter().map(|state| state.confirmed).sum()
    }

    /// What has become of the requests since the last call of [`Self::restart_answers`].
    pub fn answers(&self) -> &Answers {
        &self.answers
    }

    pub fn restart_answers(&mut self) -> Answers {
        self.next_turn = self.next_turn.max(Instant::now());
        let stamp = self.stamp_of(self.next_turn);
        std::mem::replace(&mut self.answers, Answers::since(stamp))
    }

    fn stamp_of(&self, time: Instant) -> u64 {
        (time - self.start).as_nanos() as u64
    }

    pub fn play_for(&mut self, length: Duration, activity: Activity) -> Result<()> {
        let end = Instant::now() + length;
        while Instant::now() < end {
            self.turn(activity)?;
        }
        Ok(())
    }

    pub fn wait_until(
        &mut self,
        activity: Activity,
        mut condition: impl FnMut(&Self) -> bool,
    ) -> Result<()> {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while !condition(self) {
            let missing = self.bots.iter().filter(|state| state.map.is_none()).count();
            ensure!(
                Instant::now() < deadline,
                "waited for {WAIT_TIMEOUT:?}; {missing} bots have no character"
            );
            self.play_for(Duration::from_millis(5), activity)?;
        }
        Ok(())
    }

    fn turn(&mut self, activity: Activity) -> Result<()> {
        let now = Instant::now();
        let rate = if activity == Activity::Payments { PAYMENTS_PER_SECOND } else { self.rate };
        self.next_turn = self.next_turn.max(now - MAX_DELAY);
        let mut until = now + Duration::from_millis(2);
        for turns_left in (0..TURNS_AT_ONCE).rev() {
            if activity == Activity::Rest || self.next_turn > now {
                break;
            }
            self.turns += 1;
            self.act(self.turns % self.bots.len(), activity, rate);
            self.next_turn += Duration::from_secs(1) / rate / self.bots.len() as u32;
            if turns_left == 0 {
                until = now;
            }
        }
        self.pool.turn(until, &mut |bot: usize, now: Instant, heard: Heard<'_>| {
            let state = &mut self.bots[bot];
            match heard {
                Heard::Message { kind: PAID, .. } => state.confirmed += 1,
                Heard::Message { kind: ANSWERED, payload } => {
                    if let Some((request, stamp, _)) = parse(payload) {
                        let asked = self.start + Duration::from_nanos(stamp);
                        self.answers.note(request, stamp, now - asked);
                    }
                }
                Heard::Message { kind: ROLLED_BACK, .. } => self.rollbacks += 1,
                Heard::Message { kind: ENTERED, payload } => {
                    state.map = MAPS.iter().position(|map| map.as_bytes() == payload);
                    let pause = state.down_since.take().map(|since| now - since);
                    self.longest_pause = self.longest_pause.max(pause.unwrap_or_default());
                }
                Heard::Other(Event::Transferred { .. }) => {
                    self.transfers += 1;
                    state.map = None;
                }
                Heard::Other(Event::RouteDown { .. }) => {
                    state.map = None;
                    state.down_since.get_or_insert(now);
                }
                Heard::Closed(cause) => {
                    state.map = None;
                    self.closed.push((bot, cause));
                }
                _ => {}
            }
        })?;
        for (bot, cause) in std::mem::take(&mut self.closed) {
            self.logins_again += 1;
            if self.logins_again > 10 * self.bots.len() as u64 {
                bail!("the bots keep being closed: {cause}");
            }
            let client = self.access.bot(&Site::claims(&user(bot), MAPS[bot % MAPS.len()]))?;
            self.pool.reconnect(bot, self.access.address, client)?;
        }
        Ok(())
    }

    fn act(&mut self, bot: usize, activity: Activity, rate: u32) {
        let Some(map) = self.bots[bot].map else { return };
        let pays = activity == Activity::Payments
            || activity == Activity::Both && self.random.u8(..4) == 0;
        let (kind, payload) = if self.random.u32(..SECONDS_PER_PORTAL * rate) == 0 {
            let other = (map + self.random.usize(1..MAPS.len())) % MAPS.len();
            (TRAVEL, MAPS[other].into())
        } else if pays {
            let mut others = (0..16).map(|_| self.random.usize(..self.bots.len()));
            let is_near = |other: &usize| *other != bot && self.bots[*other].map == Some(map);
            let Some(partner) = others.find(is_near) else { return };
            (PAY, user(partner).into_bytes())
        } else {
            (REQUEST, self.new_request(bot))
        };
        // A send fails only if the route or the connection is down, which the bot learns from an
        // event.
        let _ = self.pool.with(bot, |client| client.send(ROUTE, kind, &payload));
    }

    /// Makes a bot's next request. Of 20 requests, 12 send a letter, 6 use the bank, one speaks to
    /// the party, and one asks for a rank.
    fn new_request(&mut self, bot: usize) -> Vec<u8> {
        let request = match self.random.u8(..20) {
            0 => Request::Rank,
            1 => Request::Say,
            2..8 => {
                let has_deposit = &mut self.bots[bot].has_deposit;
                *has_deposit = !*has_deposit;
                if *has_deposit { Request::Deposit } else { Request::Withdraw }
            }
            _ => Request::Letter,
        };
        self.answers.asked += 1;
        let mut payload = answer(request, self.stamp_of(self.next_turn));
        if request == Request::Letter {
            let other = (bot + self.random.usize(1..self.bots.len())) % self.bots.len();
            payload.extend(user(other).into_bytes());
        }
        payload
    }
}
