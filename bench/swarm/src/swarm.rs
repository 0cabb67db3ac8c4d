//! Connects bots, gives each a turn ten times a second, and counts what they hear and miss.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fangate_client::{Event as ClientEvent, Reason};
use fangate_map_messages::{Event, FIRST_GAME_KIND, GhostId, Short, ToClient, ToServer, Violation};

use crate::load::{Load, Ramp};
use crate::outbox::{Outbox, Totals};
use crate::pool::{Audience, Bot, Heard, Pool};
use crate::progress::Progress;

/// The time between one bot's turns.
pub const TURN_INTERVAL: Duration = Duration::from_millis(100);
const TURNS_PER_PING: u64 = 20;
const TURNS_AT_ONCE: usize = 64;
const FINISH_TIMEOUT: Duration = Duration::from_secs(30);

/// What the bots of a swarm do with each message and each turn.
pub trait Behaviour {
    /// Whether a bot that has played waits for its route to come back. If not, a bot whose route
    /// goes down counts as cut off.
    const OUTLASTS_ITS_MAP: bool = false;

    /// Takes a message of the map server's, and checks that it may come now.
    fn hear(&mut self, bot: usize, message: &ToClient, now: Instant) -> Result<(), Violation>;
    /// Takes the turn that was `due`.
    fn act(&mut self, bot: usize, due: Instant, outbox: &mut Outbox);
    /// Takes a message of the game's own.
    fn hear_game(&mut self, _bot: usize, _kind: u32, _payload: &[u8], _now: Instant) {}
    /// Is called when the gateway has let a bot in, and after each message of the selection screen,
    /// since a bot has no turns outside a map.
    fn enter(&mut self, _bot: usize, _outbox: &mut Outbox) {}
}

/// What the end of a bot's connection would mean.
#[derive(Clone, Copy, Default, PartialEq)]
enum CloseCountsAs {
    #[default]
    Loss,
    /// The scenario has announced the end with [`Swarm::expect_close`].
    Expected,
    /// The bot is logging in again, and no map has welcomed it yet.
    FailedReconnect,
}

/// What is known of one bot's session.
#[derive(Clone, Default)]
struct BotState {
    id: Option<GhostId>,
    is_dead: bool,
    closed: bool,
    close_counts_as: CloseCountsAs,
    /// Whether a map has welcomed the bot.
    has_played: bool,
    pings: u32,
    last_pong: u32,
    /// Whether the bot has changed maps since its last pong. A pong from the map that it has left
    /// may never come.
    changed_map: bool,
}

/// Everything that a received message can change.
struct Receiver<B> {
    behaviour: B,
    states: Vec<BotState>,
    totals: Totals,
    /// The bots for which a call of [`Behaviour::enter`] is due.
    entering: Vec<usize>,
}

impl<B: Behaviour> Receiver<B> {
    #[inline]
    fn hear(&mut self, bot: usize, now: Instant, heard: Heard) {
        match heard {
            Heard::Message { kind, payload } => {
                self.totals.deliveries += 1;
                self.totals.bytes += payload.len() as u64;
                match ToClient::decode(kind, payload) {
                    Ok(message) => self.count_message(bot, &message, now),
                    Err(_) if kind >= FIRST_GAME_KIND => {
                        self.behaviour.hear_game(bot, kind, payload, now)
                    }
                    Err(error) => self.totals.lose(1, error),
                }
            }
            Heard::Other(ClientEvent::Transferred { .. }) => {
                self.totals.transfers += 1;
                self.states[bot].id = None;
                self.states[bot].changed_map = true;
            }
            Heard::Other(ClientEvent::RouteDown { reason, .. }) => self.lose_route(bot, reason),
            Heard::Closed(cause) => self.cut_off(bot, cause),
            Heard::Ready => self.entering.push(bot),
            Heard::Other(_) => {}
        }
    }

    fn lose_route(&mut self, bot: usize, reason: Reason) {
        let state = &mut self.states[bot];
        if !B::OUTLASTS_ITS_MAP || !state.has_played {
            self.cut_off(bot, reason);
            return;
        }
        state.id = None;
        state.changed_map = true;
        self.totals.count_close(format!("its route went down: {reason}"));
        self.totals.route_downs += 1;
    }

    fn cut_off(&mut self, bot: usize, cause: impl std::fmt::Display) {
        let state = &mut self.states[bot];
        let is_loss = !state.closed && state.close_counts_as == CloseCountsAs::Loss;
        state.closed = true;
        if is_loss {
            self.totals.count_close(cause.to_string());
            self.totals.lose(1, format_args!("bot {bot} was cut off: {cause}"));
        }
    }

    #[inline]
    fn count_message(&mut self, bot: usize, message: &ToClient, now: Instant) {
        let state = &mut self.states[bot];
        let totals = &mut self.totals;
        match self.behaviour.hear(bot, message, now) {
            Err(gap @ Violation::Gap { skipped, .. }) => totals.lose(skipped.into(), gap),
            Err(violation) => totals.lose(1, violation),
            Ok(()) => {}
        }
        match message {
            ToClient::Event { event: Event::Hurt { source, .. }, .. }
            | ToClient::Short(Short::Hurt { source, .. }) => {
                totals.hits += u64::from(*source == state.id);
            }
            ToClient::Event { id, event: Event::Changed(now), .. } if Some(*id) == state.id => {
                totals.deaths += u64::from(now.dead && !state.is_dead);
                state.is_dead = now.dead;
            }
            ToClient::Event { event: Event::Said(_), .. } => totals.lines += 1,
            ToClient::Welcome(welcome) => {
                state.id = Some(welcome.id);
                state.has_played = true;
                state.is_dead = false;
                if state.close_counts_as == CloseCountsAs::FailedReconnect {
                    state.close_counts_as = CloseCountsAs::Loss;
                }
            }
            ToClient::Characters(_) | ToClient::SelectionRefused { .. } => self.entering.push(bot),
            ToClient::Corrected { .. } => totals.corrections += 1,
            ToClient::Pong { nonce, .. } => {
                let skipped = nonce.abs_diff(state.last_pong + 1);
                if skipped > 0 && !state.changed_map {
                    totals.lose(skipped.into(), format_args!("bot {bot} missed a pong"));
                }
                state.last_pong = *nonce;
                state.changed_map = false;
            }
            _ => {}
        }
    }
}

/// Bots on one thread.
pub struct Swarm<B> {
    pool: Pool,
    route: String,
    receiver: Receiver<B>,
    payload: Vec<u8>,
    started: Instant,
    /// Turns are spread evenly, so turn `n` is for bot `n % bots`.
    turns: u64,
    longest_turn_delay: Duration,
}

impl<B: Behaviour> Swarm<B> {
    /// Logs in `count` bots that play on `route`, and waits until a map has welcomed each.
    /// `log_in` gives each bot's gateway and its client.
    pub fn connect(
        route: &str,
        count: usize,
        load: &Load,
        behaviour: B,
        mut log_in: impl FnMut(usize) -> Result<(SocketAddr, Bot)>,
    ) -> Result<Self> {
        let spare_descriptors = crate::host::check_descriptors(count)?;
        let receiver = Receiver {
            behaviour,
            states: vec![BotState::default(); count],
            totals: Totals::default(),
            entering: Vec::new(),
        };
        let pool = Pool::new(&load.sources)?.with_lanes(spare_descriptors / 2);
        let started = Instant::now();
        let mut swarm = Self {
            pool,
            route: route.into(),
            receiver,
            payload: Vec::new(),
            started,
            turns: 0,
            longest_turn_delay: Duration::ZERO,
        };
        let progress = Progress::counting("logging in", count);
        let mut ramp = Ramp::new(count, load.ramp);
        while !ramp.is_done() {
            while let Some(bot) = ramp.next_due() {
                let (address, client) = log_in(bot)?;
                swarm.pool.connect(address, client)?;
            }
            swarm.listen_for_welcomes(&mut ramp)?;
            progress.set_count(ramp.ready);
            ramp.check()?;
        }
        Ok(Self { started: Instant::now(), ..swarm })
    }

    /// For the ramp, a bot is in when the map has welcomed it, not just the gateway.
    fn listen_for_welcomes(&mut self, ramp: &mut Ramp) -> Result<()> {
        self.pool.turn(
            Instant::now() + TURN_INTERVAL / 20,
            &mut |bot: usize, now, heard: Heard<'_>| {
                let was_out = !self.receiver.states[bot].has_played;
                self.receiver.hear(bot, now, heard);
                if was_out && self.receiver.states[bot].has_played {
                    ramp.listen(bot, now)(Heard::Ready);
                }
            },
        )?;
        self.enter_maps();
        match &self.totals().first_loss {
            Some(cause) => bail!("{cause}"),
            None => Ok(()),
        }
    }

    /// Announces that this bot's connection will end, so that the end does not count as a loss.
    pub fn expect_close(&mut self, bot: usize) {
        let state = &mut self.receiver.states[bot];
        if state.close_counts_as == CloseCountsAs::Loss {
            state.close_counts_as = CloseCountsAs::Expected;
        }
    }

    /// Ends a bot's connection.
    pub fn disconnect(&mut self, bot: usize) {
        self.pool.disconnect(bot);
        self.receiver.states[bot].closed = true;
    }

    /// Whether a bot's connection has ended.
    pub fn is_closed(&self, bot: usize) -> bool {
        self.receiver.states[bot].closed
    }

    /// Whether a map has welcomed a bot on its present connection.
    pub fn is_in(&self, bot: usize) -> bool {
        self.receiver.states[bot].id.is_some() && !self.is_closed(bot)
    }

    /// Logs a bot in again, as `client`. If that fails, it is closed again.
    pub fn reconnect(&mut self, bot: usize, address: SocketAddr, client: Bot) -> Result<()> {
        self.receiver.states[bot] =
            BotState { close_counts_as: CloseCountsAs::FailedReconnect, ..BotState::default() };
        self.pool.reconnect(bot, address, client)
    }

    /// What the bots have heard so far.
    pub fn totals(&self) -> &Totals {
        &self.receiver.totals
    }

    /// The longest that the bots themselves have kept a message or a turn waiting since the last call.
    pub fn take_lag(&mut self) -> Duration {
        self.pool.take_lag().max(std::mem::take(&mut self.longest_turn_delay))
    }

    /// The bots' behaviour.
    pub fn behaviour(&mut self) -> &mut B {
        &mut self.receiver.behaviour
    }

    /// Plays until `end`. A turn that is late is still taken, and knows when it was due.
    pub fn play_until(&mut self, end: Instant) -> Result<()> {
        let bots = self.receiver.states.len() as u64;
        loop {
            let now = Instant::now();
            if now >= end {
                return Ok(());
            }
            if bots == 0 {
                std::thread::sleep(end - now);
                continue;
            }
            self.longest_turn_delay =
                self.longest_turn_delay.max(now.saturating_duration_since(self.next_due()));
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

    /// Stops playing, and waits until all that is on its way has come. What has not come by the
    /// deadline counts as lost.
    pub fn finish(mut self) -> Result<(Totals, B)> {
        let awaited: Vec<_> = self.receiver.states.iter().map(|state| state.pings + 1).collect();
        let deadline = Instant::now() + FINISH_TIMEOUT;
        let waiting = |swarm: &Self| -> Vec<usize> {
            let states = swarm.receiver.states.iter().zip(&awaited).enumerate();
            states
                .filter(|(_, (state, pong))| !state.closed && state.last_pong < **pong)
                .map(|it| it.0)
                .collect()
        };
        while !waiting(&self).is_empty() && Instant::now() < deadline {
            for bot in waiting(&self) {
                // A bot whose route is down can send again when a map has welcomed it.
                if !B::OUTLASTS_ITS_MAP || self.is_in(bot) {
                    self.send(bot, None, true);
                }
            }
            let until = Instant::now() + 3 * TURN_INTERVAL;
            while Instant::now() < until {
                self.listen(until)?;
            }
        }
        for bot in waiting(&self) {
            self.receiver.cut_off(bot, "its last ping had no answer");
        }
        Ok((self.receiver.totals, self.receiver.behaviour))
    }

    fn next_due(&self) -> Instant {
        self.started + TURN_INTERVAL.mul_f64(self.turns as f64 / self.receiver.states.len() as f64)
    }

    fn take_turn(&mut self, bot: usize, round: u64) {
        let due = self.next_due();
        let state = &self.receiver.states[bot];
        self.turns += 1;
        if state.id.is_some() && !state.closed {
            self.send(bot, Some(due), (round + bot as u64).is_multiple_of(TURNS_PER_PING));
        }
    }

    fn send(&mut self, bot: usize, turn: Option<Instant>, ping: bool) {
        let Receiver { behaviour, states, totals, .. } = &mut self.receiver;
        self.pool.with(bot, |connection| {
            let outbox =
                &mut Outbox { connection, route: &self.route, payload: &mut self.payload, totals };
            if let Some(due) = turn {
                behaviour.act(bot, due, outbox);
            }
            if ping {
                states[bot].pings += 1;
                outbox.send(ToServer::Ping(states[bot].pings));
            }
        });
    }

    fn listen(&mut self, until: Instant) -> Result<()> {
        self.pool
            .turn(until, &mut |bot, now, heard: Heard<'_>| self.receiver.hear(bot, now, heard))?;
        self.enter_maps();
        Ok(())
    }

    fn enter_maps(&mut self) {
        let Receiver { behaviour, totals, entering, .. } = &mut self.receiver;
        for bot in entering.drain(..) {
            self.pool.with(bot, |connection| {
                let route = &self.route;
                behaviour.enter(
                    bot,
                    &mut Outbox { connection, route, payload: &mut self.payload, totals },
                );
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use fangate_map_messages::{Ghost, Vec3, Welcome};

    use super::*;
    use crate::Scout;

    #[test]
    fn gaps_strays_missed_pongs_and_closes_count_as_lost() {
        let states = vec![BotState::default()];
        let mut receiver = Receiver {
            behaviour: Scout::default(),
            states,
            totals: Totals::default(),
            entering: Vec::new(),
        };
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
            receiver.count_message(0, &message, Instant::now());
            assert_eq!(receiver.totals.lost, lost, "{message:?}");
        }
        receiver.hear(0, Instant::now(), Heard::Closed("too slow".into()));
        assert_eq!(receiver.totals.lost, 5);
    }
}
