//! Connects bots, gives each a turn ten times a second, and counts what they hear and miss.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fangate_client::Event as ClientEvent;
use fangate_map::messages::{Event, FIRST_GAME_KIND, GhostId, ToClient, ToServer, Violation};

use crate::gateway::Access;
use crate::load::{Load, Ramp};
use crate::pool::{Audience, Bot, Heard, Pool};
use crate::progress::Progress;
use crate::site::{ROUTE, Site};

/// The time between one bot's turns.
pub const STEP: Duration = Duration::from_millis(100);
const STEPS_PER_PING: u64 = 20;
const TURNS_AT_ONCE: usize = 64;
const PATIENCE: Duration = Duration::from_secs(30);

/// What all the bots of a swarm think.
pub trait Minds {
    /// Takes a message of the map server's, and checks that it may come now.
    fn hear(&mut self, bot: usize, message: &ToClient, now: Instant) -> Result<(), Violation>;
    /// Takes the turn that was `due`.
    fn act(&mut self, bot: usize, due: Instant, outbox: &mut Outbox);
}

/// Sends for one bot.
pub struct Outbox<'a> {
    connection: &'a mut Bot,
    payload: &'a mut Vec<u8>,
    tally: &'a mut Tally,
}

impl Outbox<'_> {
    /// A message that cannot be sent counts as lost.
    pub fn send(&mut self, message: ToServer) {
        let kind = message.encode(self.payload);
        if let Err(error) = self.connection.send(ROUTE, kind, self.payload) {
            self.tally.lose(1, error);
        }
    }
}

/// What the bots have heard.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Messages received.
    pub deliveries: u64,
    /// Their payload bytes.
    pub bytes: u64,
    /// Blows that bots landed, each counted by the bot that struck.
    pub hits: u64,
    /// Deaths of bots.
    pub deaths: u64,
    /// Lines of speech heard.
    pub lines: u64,
    /// Arrivals through portals.
    pub transfers: u64,
    /// Moves that the server corrected, respawns and vehicles included.
    pub corrections: u64,
    /// Gaps in a creature's events, messages out of place, pings without an answer, and bots that
    /// were cut off.
    pub lost: u64,
    /// What the first of those was.
    pub first_loss: Option<String>,
}

impl Tally {
    fn lose(&mut self, count: u64, cause: impl ToString) {
        self.lost += count;
        self.first_loss.get_or_insert_with(|| cause.to_string());
    }
}

#[derive(Clone, Default)]
struct Line {
    id: Option<GhostId>,
    closed: bool,
    /// The end of its connection is no loss, until a map has welcomed it on another.
    may_close: bool,
    is_returning: bool,
    pings: u32,
    last_pong: u32,
    /// A pong from the map that it has left may never come.
    changed_map: bool,
}

struct Listeners<M> {
    minds: M,
    lines: Vec<Line>,
    tally: Tally,
}

impl<M: Minds> Listeners<M> {
    #[inline]
    fn hear(&mut self, bot: usize, now: Instant, heard: Heard) {
        match heard {
            Heard::Message { kind, payload } => {
                self.tally.deliveries += 1;
                self.tally.bytes += payload.len() as u64;
                match ToClient::decode(kind, payload) {
                    Ok(message) => self.take(bot, &message, now),
                    Err(_) if kind >= FIRST_GAME_KIND => {}
                    Err(error) => self.tally.lose(1, error),
                }
            }
            Heard::Other(ClientEvent::Transferred { .. }) => {
                self.tally.transfers += 1;
                (self.lines[bot].id, self.lines[bot].changed_map) = (None, true);
            }
            Heard::Other(ClientEvent::RouteDown { reason, .. }) => self.cut_off(bot, reason),
            Heard::Closed(cause) => self.cut_off(bot, cause),
            Heard::Ready | Heard::Other(_) => {}
        }
    }

    fn cut_off(&mut self, bot: usize, cause: impl std::fmt::Display) {
        let line = &mut self.lines[bot];
        if !std::mem::replace(&mut line.closed, true) && !line.may_close {
            self.tally.lose(1, format_args!("bot {bot} was cut off: {cause}"));
        }
    }

    #[inline]
    fn take(&mut self, bot: usize, message: &ToClient, now: Instant) {
        let (line, tally) = (&mut self.lines[bot], &mut self.tally);
        match self.minds.hear(bot, message, now) {
            Err(gap @ Violation::Gap { skipped, .. }) => tally.lose(skipped.into(), gap),
            Err(violation) => tally.lose(1, violation),
            Ok(()) => {}
        }
        match message {
            ToClient::Event { id, event: Event::Hurt { source, health, .. }, .. } => {
                tally.hits += u64::from(*source == line.id);
                tally.deaths += u64::from(*health == 0 && Some(*id) == line.id);
            }
            ToClient::Event { event: Event::Said(_), .. } => tally.lines += 1,
            ToClient::Welcome(welcome) => {
                line.id = Some(welcome.id);
                line.may_close &= !std::mem::take(&mut line.is_returning);
            }
            ToClient::Corrected { .. } => tally.corrections += 1,
            ToClient::Pong { nonce, .. } => {
                let skipped = nonce.abs_diff(std::mem::replace(&mut line.last_pong, *nonce) + 1);
                if !std::mem::take(&mut line.changed_map) && skipped > 0 {
                    tally.lose(skipped.into(), format_args!("bot {bot} missed a pong"));
                }
            }
            _ => {}
        }
    }
}

/// Bots on one thread.
pub struct Swarm<M> {
    pool: Pool,
    listeners: Listeners<M>,
    payload: Vec<u8>,
    started: Instant,
    /// Turns are spread evenly, so turn `n` is for bot `n % bots`.
    turns: u64,
    latest_turn: Duration,
}

impl<M: Minds> Swarm<M> {
    /// Logs in `count` bots, named `bot1` and so on, and waits until the map has welcomed each.
    pub fn connect(
        access: &Access,
        map: &str,
        count: usize,
        load: &Load,
        minds: M,
    ) -> Result<Self> {
        Self::connect_to(|| Ok(access.address), access, map, count, load, minds)
    }

    /// Like [`connect`](Self::connect), with each bot at the gateway that `choose` gives.
    pub fn connect_to(
        mut choose: impl FnMut() -> Result<SocketAddr>,
        access: &Access,
        map: &str,
        count: usize,
        load: &Load,
        minds: M,
    ) -> Result<Self> {
        crate::host::check_descriptors(count)?;
        let listeners =
            Listeners { minds, lines: vec![Line::default(); count], tally: Tally::default() };
        let (pool, started) = (Pool::new(&load.sources)?, Instant::now());
        let mut swarm = Self {
            pool,
            listeners,
            payload: Vec::new(),
            started,
            turns: 0,
            latest_turn: Duration::ZERO,
        };
        let (progress, mut ramp) =
            (Progress::counting("logging in", count), Ramp::new(count, load.ramp));
        while !ramp.is_done() {
            while let Some(bot) = ramp.next_due() {
                swarm.pool.connect(choose()?, new_bot(bot, access, map)?)?;
            }
            swarm.listen_for_welcomes(map, &mut ramp)?;
            progress.set_count(ramp.ready);
            ramp.check()?;
        }
        Ok(Self { started: Instant::now(), ..swarm })
    }

    /// For the ramp, a bot is in when the map has welcomed it, not just the gateway.
    fn listen_for_welcomes(&mut self, map: &str, ramp: &mut Ramp) -> Result<()> {
        self.pool.turn(Instant::now() + STEP / 20, &mut |bot: usize, now, heard: Heard<'_>| {
            let was_out = self.listeners.lines[bot].id.is_none();
            self.listeners.hear(bot, now, heard);
            if was_out && self.listeners.lines[bot].id.is_some() {
                ramp.listen(bot, now)(Heard::Ready);
            }
        })?;
        match &self.tally().first_loss {
            Some(cause) => bail!("the bots could not enter the map {map:?}: {cause}"),
            None => Ok(()),
        }
    }

    /// The end of this bot's connection is not going to count as a loss.
    pub fn expect_close(&mut self, bot: usize) {
        self.listeners.lines[bot].may_close = true;
    }

    /// Ends a bot's connection.
    pub fn hang_up(&mut self, bot: usize) {
        self.pool.disconnect(bot);
        self.listeners.lines[bot].closed = true;
    }

    /// Whether a bot's connection has ended.
    pub fn is_closed(&self, bot: usize) -> bool {
        self.listeners.lines[bot].closed
    }

    /// Whether a map has welcomed a bot on its present connection.
    pub fn is_in(&self, bot: usize) -> bool {
        self.listeners.lines[bot].id.is_some() && !self.is_closed(bot)
    }

    /// Logs a bot in again, with a token that leads to `map`. If that fails, it is closed again.
    pub fn reconnect(
        &mut self,
        bot: usize,
        address: SocketAddr,
        access: &Access,
        map: &str,
    ) -> Result<()> {
        self.listeners.lines[bot] = Line { may_close: true, is_returning: true, ..Line::default() };
        self.pool.reconnect(bot, address, new_bot(bot, access, map)?)
    }

    /// What the bots have heard so far.
    pub fn tally(&self) -> &Tally {
        &self.listeners.tally
    }

    /// The longest that the bots themselves have kept a message or a turn waiting since the last call.
    pub fn take_lag(&mut self) -> Duration {
        self.pool.take_lag().max(std::mem::take(&mut self.latest_turn))
    }

    /// What they think.
    pub fn minds(&mut self) -> &mut M {
        &mut self.listeners.minds
    }

    /// Plays until `end`. A turn that is late is still taken, and knows when it was due.
    pub fn play_until(&mut self, end: Instant) -> Result<()> {
        let bots = self.listeners.lines.len() as u64;
        loop {
            let now = Instant::now();
            if now >= end {
                return Ok(());
            }
            if bots == 0 {
                std::thread::sleep(end - now);
                continue;
            }
            self.latest_turn = self.latest_turn.max(now.saturating_duration_since(self.next_due()));
            // A few at a time, so that bots which are behind still read.
            for _ in 0..TURNS_AT_ONCE {
                if self.next_due() <= now {
                    self.take_turn((self.turns % bots) as usize, self.turns / bots);
                }
            }
            let next = self.next_due();
            self.listen(if next <= now { now } else { next.max(now + Duration::from_millis(1)) })?;
        }
    }

    /// Stops playing, and waits until all that is on its way has come. What has not is lost.
    pub fn finish(mut self) -> Result<(Tally, M)> {
        let awaited: Vec<_> = self.listeners.lines.iter().map(|line| line.pings + 1).collect();
        let deadline = Instant::now() + PATIENCE;
        let waiting = |swarm: &Self| -> Vec<usize> {
            let lines = swarm.listeners.lines.iter().zip(&awaited).enumerate();
            lines
                .filter(|(_, (line, pong))| !line.closed && line.last_pong < **pong)
                .map(|it| it.0)
                .collect()
        };
        while !waiting(&self).is_empty() && Instant::now() < deadline {
            waiting(&self).into_iter().for_each(|bot| self.send(bot, None, true));
            let until = Instant::now() + 3 * STEP;
            while Instant::now() < until {
                self.listen(until)?;
            }
        }
        waiting(&self)
            .into_iter()
            .for_each(|bot| self.listeners.cut_off(bot, "its last ping had no answer"));
        Ok((self.listeners.tally, self.listeners.minds))
    }

    fn next_due(&self) -> Instant {
        self.started + STEP.mul_f64(self.turns as f64 / self.listeners.lines.len() as f64)
    }

    fn take_turn(&mut self, bot: usize, step: u64) {
        let (due, line) = (self.next_due(), &self.listeners.lines[bot]);
        self.turns += 1;
        if line.id.is_some() && !line.closed {
            self.send(bot, Some(due), (step + bot as u64).is_multiple_of(STEPS_PER_PING));
        }
    }

    fn send(&mut self, bot: usize, turn: Option<Instant>, ping: bool) {
        let Listeners { minds, lines, tally } = &mut self.listeners;
        self.pool.with(bot, |connection| {
            let outbox = &mut Outbox { connection, payload: &mut self.payload, tally };
            turn.into_iter().for_each(|due| minds.act(bot, due, outbox));
            if ping {
                lines[bot].pings += 1;
                outbox.send(ToServer::Ping(lines[bot].pings));
            }
        });
    }

    fn listen(&mut self, until: Instant) -> Result<()> {
        self.pool
            .turn(until, &mut |bot, now, heard: Heard<'_>| self.listeners.hear(bot, now, heard))
    }
}

/// Whether a swarm could give this name to one of its bots.
pub fn is_bot_name(name: &str) -> bool {
    let number = name.strip_prefix("bot").unwrap_or_default();
    !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
}

fn new_bot(bot: usize, access: &Access, map: &str) -> Result<Bot> {
    access.bot(&Site::claims(&format!("bot{}", bot + 1), map))
}

#[cfg(test)]
mod tests {
    use fangate_map::messages::{Ghost, Vec3, Welcome};

    use super::*;
    use crate::bots::Scout;

    #[test]
    fn gaps_strays_missed_pongs_and_closes_count_as_lost() {
        let lines = vec![Line::default()];
        let mut listeners = Listeners { minds: Scout::default(), lines, tally: Tally::default() };
        let said = |sequence| ToClient::event(1, sequence, 0, Event::Said("a"));
        let welcome = Welcome::new(1, 0, 0, Vec3::ZERO, "oman");
        for (message, lost) in [
            (ToClient::Welcome(welcome), 0),
            (ToClient::spawn(1, 0, Ghost::default()), 0),
            (said(1), 0),
            (said(4), 2),
            (ToClient::Despawn(9), 3),
            (ToClient::pong(1, 0), 3),
            (ToClient::pong(3, 0), 4),
        ] {
            listeners.take(0, &message, Instant::now());
            assert_eq!(listeners.tally.lost, lost, "{message:?}");
        }
        listeners.hear(0, Instant::now(), Heard::Closed("too slow".into()));
        assert_eq!(listeners.tally.lost, 5);
    }
}
