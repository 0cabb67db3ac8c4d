//! Clients and a backend that exchange numbered messages at an even pace, open loop.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fangate_backend::{Backend, Batch, Channel, Event, FlushError, Handle, Message};
use fangate_gateway::Claims;
use hashbrown::HashMap;

use crate::gateway::Access;
use crate::host;
use crate::load::{Load, Ramp};
use crate::pool::{Bot, Heard, Pool, Protocol};
use crate::progress::Progress;

pub(crate) const PUBLISHES_PER_SECOND: u64 = 10;
pub(crate) const SENDS_PER_SECOND: u64 = 2;
/// Channels take turns, so that some message is due in any pause.
const CHANNELS: usize = 100;
const PAYLOAD: [u8; 32] = [0; 32];
const TURN: Duration = Duration::from_millis(1);
const TIMEOUT: Duration = Duration::from_secs(30);

/// One direction. Its streams take turns, and a message's kind is its number in its stream.
struct Flow {
    streams: usize,
    per_second: u64,
    sent: u64,
    /// For each client, the number that should come next.
    expected: Vec<u32>,
    received: u64,
    doubled: u64,
    longest_wait: Duration,
}

impl Flow {
    fn new(streams: usize, each_per_second: u64, clients: usize) -> Self {
        let per_second = streams as u64 * each_per_second;
        let expected = vec![0; clients];
        Self {
            streams,
            per_second,
            sent: 0,
            expected,
            received: 0,
            doubled: 0,
            longest_wait: Duration::ZERO,
        }
    }

    fn due(&self, message: u64) -> Duration {
        Duration::from_secs_f64(message as f64 / self.per_second as f64)
    }

    /// The stream and the number of a message that is due.
    fn next_due(&mut self, now: Duration) -> Option<(usize, u32)> {
        let message = self.sent;
        let streams = self.streams as u64;
        if self.due(message) > now {
            return None;
        }
        self.sent += 1;
        Some(((message % streams) as usize, (message / streams) as u32))
    }

    fn receive(&mut self, now: Duration, client: usize, number: u32) {
        if number < self.expected[client] {
            self.doubled += 1;
            return;
        }
        self.expected[client] = number + 1;
        self.received += 1;
        let message = u64::from(number) * self.streams as u64 + (client % self.streams) as u64;
        self.longest_wait = self.longest_wait.max(now.saturating_sub(self.due(message)));
    }

    fn missing(&self) -> u64 {
        let streams = self.streams as u64;
        let owed = |client| (self.sent + streams - 1 - client % streams) / streams;
        (0..self.expected.len() as u64).map(owed).sum::<u64>().saturating_sub(self.received)
    }
}

pub(crate) struct Traffic<P: Protocol = Bot> {
    pub(crate) pool: Pool<P>,
    /// When each client last had a message.
    pub(crate) last_heard: Vec<Instant>,
    /// The clients that the backend has seen leave.
    pub(crate) detached: u64,
    backend: Backend,
    batch: Batch,
    clients_by_handle: HashMap<Handle, usize>,
    began: Instant,
    down: Flow,
    up: Flow,
    /// The cause for each client that was closed or detached.
    closes: std::collections::BTreeMap<usize, String>,
}

impl<P: Protocol> Traffic<P> {
    /// `new_client` takes a client's index and token, and returns the client together with the
    /// address that it connects to.
    pub(crate) fn connect(
        access: &Access,
        clients: usize,
        load: &Load,
        new_client: impl Fn(usize, &str) -> Result<(SocketAddr, P)>,
    ) -> Result<Self> {
        let spare_descriptors = host::check_descriptors(clients)?;
        // A random name and private channels keep a run apart from a target's real users.
        let name = format!("bench-{:08x}", fastrand::u32(..));
        let builder = Backend::builder(&name).gateways([&access.link_address]);
        let backend = builder.key(access.link_key.clone()).start()?;
        backend.wait_for_links(1, TIMEOUT)?;
        let mut traffic = Self {
            pool: Pool::new(&load.sources)?.with_lanes(spare_descriptors / 2),
            last_heard: vec![Instant::now(); clients],
            detached: 0,
            backend,
            batch: Batch::new(),
            clients_by_handle: HashMap::new(),
            began: Instant::now(),
            down: Flow::new(CHANNELS.min(clients), PUBLISHES_PER_SECOND, clients),
            up: Flow::new(clients, SENDS_PER_SECOND, clients),
            closes: Default::default(),
        };
        let mut ramp = Ramp::new(clients, load.ramp);
        let progress = Progress::counting("connecting", clients);
        while !ramp.is_done() || traffic.clients_by_handle.len() < clients {
            while let Some(index) = ramp.next_due() {
                let claims = Claims::new(&format!("{name}-{index}"), [("bench", &*name)]);
                let (address, client) = new_client(index, &access.token(&claims)?)?;
                traffic.pool.connect(address, client)?;
            }
            traffic.pool.turn(Instant::now() + TURN, &mut ramp)?;
            traffic.serve_backend()?;
            ramp.check()?;
            progress.set_count(ramp.ready);
        }
        traffic.began = Instant::now();
        Ok(traffic)
    }

    /// Sends what is due, and takes in what has come.
    pub(crate) fn play(&mut self) -> Result<()> {
        let now = self.began.elapsed();
        while let Some((channel, number)) = self.down.next_due(now) {
            self.batch.publish(
                Channel::Private(channel as u64),
                None,
                Message::reliable(number, &PAYLOAD),
            );
        }
        while let Some((client, number)) = self.up.next_due(now) {
            // A message that a closed client cannot send counts as lost.
            let _ = self
                .pool
                .with(client, |it| it.bot().map(|bot| bot.send("bench", number, &PAYLOAD)));
        }
        self.listen()
    }

    /// Waits for the messages that are still on their way.
    pub(crate) fn settle(&mut self) -> Result<()> {
        let deadline = Instant::now() + TIMEOUT;
        while self.lost() > 0 && self.closes.is_empty() && Instant::now() < deadline {
            self.listen()?;
        }
        Ok(())
    }

    fn listen(&mut self) -> Result<()> {
        self.serve_backend()?;
        let Self { pool, down, closes, began, last_heard, .. } = self;
        pool.turn(
            Instant::now() + TURN,
            &mut |client, now: Instant, heard: Heard<'_>| match heard {
                Heard::Message { kind, .. } => {
                    last_heard[client] = now;
                    down.receive(now - *began, client, kind);
                }
                Heard::Closed(why) => {
                    closes.insert(client, why);
                }
                Heard::Ready | Heard::Other(_) => {}
            },
        )
    }

    fn serve_backend(&mut self) -> Result<()> {
        while let Some(event) = self.backend.poll() {
            match event {
                Event::Attached(attached) => {
                    let client = attached.user.rsplit('-').next().unwrap_or_default().parse()?;
                    self.clients_by_handle.insert(attached.handle, client);
                    self.batch.join(
                        Channel::Private((client % self.down.streams) as u64),
                        [attached.handle],
                    );
                }
                Event::Message { handle, kind, .. } => {
                    self.up.receive(self.began.elapsed(), self.clients_by_handle[&handle], kind);
                }
                Event::Detached { handle, reason, .. } => {
                    self.detached += 1;
                    self.closes
                        .entry(self.clients_by_handle[&handle])
                        .or_insert(reason.to_string());
                }
                Event::LinkDown { link: Some(_), reason, .. } => bail!("the link ended: {reason}"),
                _ => {}
            }
        }
        match self.backend.try_flush(&mut self.batch) {
            Err(FlushError::Full) => Ok(()),
            flushed => Ok(flushed?),
        }
    }

    pub(crate) fn take_longest_wait(&mut self) -> Duration {
        std::mem::take(&mut self.up.longest_wait).max(std::mem::take(&mut self.down.longest_wait))
    }

    pub(crate) fn messages(&self) -> u64 {
        self.up.received + self.down.received
    }

    pub(crate) fn lost(&self) -> u64 {
        self.up.missing() + self.down.missing()
    }

    pub(crate) fn doubled(&self) -> u64 {
        self.up.doubled + self.down.doubled
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.closes.len() as u64
    }

    pub(crate) fn first_close(&self) -> Option<&String> {
        self.closes.values().next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_a_missing_tail_and_a_repeat_are_counted() {
        let mut flow = Flow::new(2, 1, 3);
        let now = Duration::from_secs(2);
        // Streams 0, 1, 0, 1, 0. Clients 0 and 2 are owed three each, and client 1 two.
        assert_eq!(std::iter::from_fn(|| flow.next_due(now)).count(), 5);
        for (client, number) in [(0, 0), (0, 2), (1, 0), (2, 0), (2, 1), (2, 1), (2, 2)] {
            flow.receive(now, client, number);
        }
        assert_eq!((flow.missing(), flow.doubled, flow.longest_wait), (2, 1, now));
    }
}
