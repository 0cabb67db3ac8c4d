//! The floor: the least work that puts the gateway's bytes on the gateway's sockets.
//!
//! The server loops over its clients. For each it gathers what the client's channels have gained,
//! seals it with the gateway's cipher and sends it through the gateway's driver. It checks no
//! token, keeps no order between channels, changes no membership, has no deadlines and does not
//! encrypt its input.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fangate_gateway_core::AwsLc;
use fangate_gateway_io::{Driver, Epoll, Event, ReceiveBuffers, SocketId, Uring, Waker};
use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::handshake::{MAX_HELLO_BYTES, PREAMBLE_BYTES, ResponderKey};
use fangate_wire::record::{Cipher, CipherState, HEADER_BYTES, RECORDS_PER_KEY, Sealer};
use fangate_wire::{Inbound, SecretKey, Terms, capability};
use socket2::{Domain, Socket, Type};

use crate::workload::PAYLOAD_BYTES;

/// The shortest round. Fewer sends are cheaper at both ends, and a round stretches by itself when
/// the work does not fit.
pub(crate) const ROUND: Duration = Duration::from_millis(60);
/// A turn ends after this many sends or bytes, so that the kernel reads them while they are cached.
const SENDS_PER_TURN: usize = 64;
const BYTES_PER_TURN: usize = 128 << 10;
const BUFFERS: ReceiveBuffers = ReceiveBuffers { count: 64, bytes_each: 16 << 10 };
const MAX_UNSENT_BYTES: usize = 16 << 20;
const PUBLISHER: SocketId = 0;
const DAY_MS: u32 = 86_400_000;

/// The hidden subcommand that runs the floor. It ends when its publisher leaves.
#[derive(Debug, clap::Args)]
pub(crate) struct FloorServer {
    pub(super) channels: u32,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Ready {
    pub(super) clients: SocketAddr,
    pub(super) publisher: SocketAddr,
    pub(super) key: String,
}

impl FloorServer {
    pub(crate) fn run(self) -> Result<()> {
        self.serve(|ready| println!("{}", serde_json::json!(ready)))
    }

    pub(super) fn serve(self, announce: impl FnOnce(Ready)) -> Result<()> {
        let mut driver: Box<dyn Driver> = match Uring::new(Waker::new()?, BUFFERS) {
            Ok(uring) => Box::new(uring),
            Err(_) => Box::new(Epoll::new(Waker::new()?)?),
        };
        let key = SecretKey::generate()?;
        let publisher = listen(&mut *driver)?;
        let clients = listen(&mut *driver)?;
        announce(Ready { clients, publisher, key: key.public().to_text() });
        let mut floor = Floor::new(self.channels, key);
        loop {
            let timeout = floor.send_due(&mut *driver)?;
            let mut result = Ok(());
            driver.wait(timeout, &mut |event| {
                if result.is_ok() {
                    result = floor.handle(event);
                }
            })?;
            result?;
            for (id, socket) in floor.accepted.drain(..) {
                driver.open(id, socket);
            }
        }
    }
}

fn listen(driver: &mut dyn Driver) -> Result<SocketAddr> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
    socket.listen(4096)?;
    let address = socket.local_addr()?.as_socket().context("a TCP socket has an address")?;
    driver.listen(socket.into())?;
    Ok(address)
}

/// A channel's recent frames. Positions count bytes since the start, and wrap.
#[derive(Clone, Default)]
struct Log {
    frames: Vec<u8>,
    start: u32,
    /// How much of `frames` was there when this round began.
    seen_by_all: usize,
}

#[derive(Default)]
struct Client {
    opening: Vec<u8>,
    inbound: Option<Inbound<AwsLc>>,
    cipher: Option<CipherState>,
    /// Each of the client's channels, and how far the client has been sent its frames.
    cursors: Vec<(u32, u32)>,
    unsent: Vec<u8>,
    is_sending: bool,
}

struct Floor {
    key: ResponderKey,
    logs: Vec<Log>,
    published: Vec<u8>,
    /// The clients by socket id, so the first entry is unused.
    clients: Vec<Client>,
    accepted: Vec<(SocketId, OwnedFd)>,
    /// Clients with bytes that need not wait for their turn.
    urgent: Vec<usize>,
    spare_buffers: Vec<Vec<u8>>,
    round_began: Instant,
    next: usize,
}

impl Floor {
    fn new(channels: u32, key: SecretKey) -> Self {
        Self {
            key: ResponderKey::Client(key),
            logs: vec![Log::default(); channels as usize],
            published: Vec::new(),
            clients: vec![Client::default()],
            accepted: Vec::new(),
            urgent: Vec::new(),
            spare_buffers: Vec::new(),
            round_began: Instant::now(),
            next: 0,
        }
    }

    fn handle(&mut self, event: Event<'_>) -> Result<()> {
        match event {
            Event::Accepted(0, socket) => self.accepted.push((PUBLISHER, socket)),
            Event::Accepted(_, socket) => {
                self.accepted.push((self.clients.len() as SocketId, socket));
                self.clients.push(Client::default());
            }
            Event::Received(PUBLISHER, bytes) => self.store(bytes)?,
            Event::Received(id, bytes) => {
                self.clients[id as usize].greet(bytes, &self.key, self.logs.len() as u32)?;
                self.urgent.push(id as usize);
            }
            Event::Sent(id, mut buffer) => {
                buffer.clear();
                self.spare_buffers.push(buffer);
                self.clients[id as usize].is_sending = false;
                self.urgent.push(id as usize);
            }
            Event::Ended(PUBLISHER) => bail!("the publisher has left"),
            _ => {}
        }
        Ok(())
    }

    fn store(&mut self, bytes: &[u8]) -> Result<()> {
        self.published.extend_from_slice(bytes);
        let (messages, rest) = self.published.as_chunks::<{ 4 + PAYLOAD_BYTES }>();
        for &[a, b, c, d, ref payload @ ..] in messages {
            let log = self.logs.get_mut(u32::from_le_bytes([a, b, c, d]) as usize);
            ToClient::Message { kind: 0, payload }
                .encode(&mut log.context("no such channel")?.frames);
        }
        self.published.drain(..self.published.len() - rest.len());
        Ok(())
    }

    /// Serves the clients whose place in the round has come, and returns the time until the next is
    /// due.
    fn send_due(&mut self, driver: &mut dyn Driver) -> Result<Duration> {
        for index in self.urgent.drain(..) {
            self.clients[index].send(index, driver);
        }
        let share = self.round_began.elapsed().div_duration_f64(ROUND).min(1.0);
        let due = (share * self.clients.len() as f64) as usize;
        let last = due.min(self.next + SENDS_PER_TURN);
        let mut bytes = 0;
        while self.next < last && bytes < BYTES_PER_TURN {
            let client = &mut self.clients[self.next];
            if client.unsent.capacity() == 0 {
                client.unsent = self.spare_buffers.pop().unwrap_or_default();
            }
            client.gather(&self.logs);
            bytes += client.unsent.len();
            ensure!(client.unsent.len() < MAX_UNSENT_BYTES, "a client has stopped reading");
            client.send(self.next, driver);
            self.next += 1;
        }
        let is_behind = self.next < due;
        if self.next == self.clients.len() {
            self.begin_round();
        }
        Ok(if is_behind { Duration::ZERO } else { Duration::from_millis(1) })
    }

    fn begin_round(&mut self) {
        for log in &mut self.logs {
            log.frames.drain(..log.seen_by_all);
            log.start = log.start.wrapping_add(log.seen_by_all as u32);
            log.seen_by_all = log.frames.len();
        }
        self.round_began = Instant::now();
        self.next = 0;
    }
}

impl Client {
    #[inline]
    fn gather(&mut self, logs: &[Log]) {
        let Some(cipher) = &mut self.cipher else { return };
        let mut sealer = Sealer::<AwsLc>::new(cipher, &mut self.unsent);
        for (channel, cursor) in &mut self.cursors {
            let log = &logs[*channel as usize];
            if let Some(new @ [_, ..]) = log.frames.get(cursor.wrapping_sub(log.start) as usize..) {
                sealer.push(new);
                *cursor = cursor.wrapping_add(new.len() as u32);
            }
        }
        sealer.finish();
    }

    fn send(&mut self, index: usize, driver: &mut dyn Driver) {
        if !self.is_sending && !self.unsent.is_empty() {
            self.is_sending = true;
            driver.send(index as SocketId, std::mem::take(&mut self.unsent));
        }
    }

    fn greet(&mut self, bytes: &[u8], key: &ResponderKey, channels: u32) -> Result<()> {
        let Some(inbound) = &mut self.inbound else { return self.shake_hands(bytes, key) };
        inbound.push(bytes);
        let Some(frame) = inbound.next_frame()? else { return Ok(()) };
        let (FromClient::Hello { capabilities, token }, Some(cipher)) =
            (FromClient::decode(frame)?, &mut self.cipher)
        else {
            return Ok(());
        };
        let (first, count) = token.split_once(' ').context("the token is no run of channels")?;
        let first: u32 = first.parse()?;
        let count: u16 = count.parse()?;
        self.cursors =
            (0..count).map(|step| (first.wrapping_add(step.into()) % channels, 0)).collect();
        let capabilities = if AwsLc::offers_aes() { capabilities & capability::AES } else { 0 };
        if capabilities != 0 && cipher.aes().is_none() {
            cipher.agree_on_aes(RECORDS_PER_KEY);
            inbound.expect_aes();
        }
        let terms = Terms {
            capabilities,
            heartbeat_ms: DAY_MS,
            idle_timeout_ms: DAY_MS,
            max_frame_bytes: 0,
        };
        let mut welcome = Vec::new();
        ToClient::Welcome { terms, user: "", routes: Vec::new() }.encode(&mut welcome);
        cipher.seal::<AwsLc>(&welcome, &mut self.unsent);
        Ok(())
    }

    fn shake_hands(&mut self, bytes: &[u8], key: &ResponderKey) -> Result<()> {
        self.opening.extend_from_slice(bytes);
        let message =
            self.opening.get(PREAMBLE_BYTES + HEADER_BYTES..).and_then(<[u8]>::first_chunk);
        let Some(message) = message else { return Ok(()) };
        let (reply, session) = key.respond(key.preamble(), message).map_err(anyhow::Error::msg)?;
        self.unsent.extend_from_slice(&reply);
        self.cipher = Some(session.send);
        self.inbound = Some(Inbound::new(Some(session.receive), MAX_HELLO_BYTES));
        Ok(())
    }
}
