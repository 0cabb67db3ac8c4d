//! A 60 Hz game's traffic, and how late it arrives each way.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fangate_backend::{Backend, Batch, Channel, Event, Message};
use fangate_gateway::Claims;
use hashbrown::HashMap;
use hdrhistogram::Histogram;

use super::wire::DELAY;
use crate::gateway::Access;
use crate::load::{Load, Ramp};
use crate::pool::{Heard, Pool};
use crate::workload::{PayloadHeader, ticks_in, time_of};

const NAME: &str = "lossy";
const RELIABLE: u32 = 0;
const LATEST: u32 = 1;
pub(super) const LATEST_PER_TICK: u64 = 8;
const EVERYBODY: Channel<'static> = Channel::Private(0);
const TURN: Duration = Duration::from_micros(500);
const TIMEOUT: Duration = Duration::from_secs(30);

/// One direction's messages.
pub(super) struct Direction {
    /// Beyond the wire's delay, for the messages from `first_timed` on.
    pub(super) micros: Histogram<u64>,
    first_timed: u32,
    /// For each client, the tick of the next reliable message.
    expected: Vec<u32>,
}

impl Direction {
    fn receive(&mut self, client: usize, kind: u32, payload: &[u8], now: Duration) -> Result<()> {
        let Some(PayloadHeader { tick, .. }) = PayloadHeader::decode(payload) else {
            bail!("a message was altered");
        };
        if kind == RELIABLE {
            ensure!(tick == self.expected[client], "a reliable message was lost or doubled");
            self.expected[client] += 1;
        }
        if tick >= self.first_timed {
            self.micros.record(now.saturating_sub(time_of(tick) + DELAY).as_micros() as u64)?;
        }
        Ok(())
    }
}

pub(super) struct Game {
    pool: Pool,
    backend: Backend,
    batch: Batch,
    clients_by_handle: HashMap<fangate_backend::Handle, usize>,
    began: Instant,
    tick: u32,
    pub(super) down: Direction,
    pub(super) up: Direction,
}

impl Game {
    pub(super) fn connect(
        access: &Access,
        address: SocketAddr,
        clients: usize,
        load: &Load,
    ) -> Result<Self> {
        let builder = Backend::builder(NAME).gateways([&access.link_address]);
        let backend = builder.key(access.link_key.clone()).start()?;
        backend.wait_for_links(1, TIMEOUT)?;
        let direction = || {
            Histogram::new(3).map(|micros| Direction {
                micros,
                first_timed: u32::MAX,
                expected: vec![0; clients],
            })
        };
        let mut game = Self {
            pool: Pool::new(&[])?.with_lanes(clients),
            backend,
            batch: Batch::new(),
            clients_by_handle: HashMap::new(),
            began: Instant::now(),
            tick: 0,
            down: direction()?,
            up: direction()?,
        };
        let mut ramp = Ramp::new(clients, load.ramp);
        while !ramp.is_done() || game.clients_by_handle.len() < clients {
            while let Some(index) = ramp.next_due() {
                let claims = Claims::new(&index.to_string(), [(NAME, NAME)]);
                game.pool.connect(address, access.bot(&claims)?)?;
            }
            game.pool.turn(Instant::now() + TURN, &mut ramp)?;
            game.serve_backend()?;
            ramp.check()?;
        }
        game.began = Instant::now();
        Ok(game)
    }

    /// The messages from the next tick on are timed.
    pub(super) fn start_timing(&mut self) {
        self.down.first_timed = self.tick;
        self.up.first_timed = self.tick;
    }

    /// `on_tick` is told how long it has played.
    pub(super) fn play(&mut self, length: Duration, on_tick: impl Fn(Duration)) -> Result<()> {
        for played in 0..ticks_in(length) {
            while self.began.elapsed() < time_of(self.tick) {
                self.listen()?;
            }
            let payload = PayloadHeader { channel: 0, sequence: 0, tick: self.tick }.encode();
            self.batch.publish(EVERYBODY, None, Message::reliable(RELIABLE, &payload));
            for key in 0..LATEST_PER_TICK {
                self.batch.publish(EVERYBODY, None, Message::latest(key, LATEST, &payload));
            }
            self.backend.flush(&mut self.batch)?;
            for client in 0..self.pool.count() {
                self.pool.with(client, |bot| bot.send(NAME, RELIABLE, &payload))?;
            }
            self.tick += 1;
            on_tick(time_of(played));
        }
        Ok(())
    }

    /// Waits for every reliable message.
    pub(super) fn settle(&mut self) -> Result<()> {
        let deadline = Instant::now() + TIMEOUT;
        while self.down.expected.iter().chain(&self.up.expected).any(|&next| next < self.tick) {
            ensure!(Instant::now() < deadline, "a reliable message never arrived");
            self.listen()?;
        }
        Ok(())
    }

    fn listen(&mut self) -> Result<()> {
        self.serve_backend()?;
        let Self { pool, down, began, .. } = self;
        let mut failure = None;
        pool.turn(
            Instant::now() + TURN,
            &mut |client, now: Instant, heard: Heard<'_>| match heard {
                Heard::Message { kind, payload } => {
                    if let Err(error) = down.receive(client, kind, payload, now - *began) {
                        failure = Some(error);
                    }
                }
                Heard::Closed(why) => failure = Some(anyhow::anyhow!("a client was closed: {why}")),
                Heard::Ready | Heard::Other(_) => {}
            },
        )?;
        failure.map_or(Ok(()), Err)
    }

    fn serve_backend(&mut self) -> Result<()> {
        while let Some(event) = self.backend.poll() {
            match event {
                Event::Attached(client) => {
                    self.clients_by_handle.insert(client.handle, client.user.parse()?);
                    self.batch.join(EVERYBODY, [client.handle]);
                }
                Event::Message { handle, kind, payload } => {
                    let client = self.clients_by_handle[&handle];
                    self.up.receive(client, kind, &payload, self.began.elapsed())?;
                }
                Event::LinkDown { link: Some(_), reason, .. } => bail!("the link ended: {reason}"),
                _ => {}
            }
        }
        Ok(())
    }
}
