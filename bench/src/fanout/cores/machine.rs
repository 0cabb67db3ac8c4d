//! A whole gateway, its backends and its clients on one thread, with no socket between them.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fangate_gateway::{GatewaySettings, Settings};
use fangate_gateway_core::{
    ConnectionId, Handover, Hub, Identity, Job, Keyring, Limits, Lobby, LobbyMail, Moment,
    PeerSource, Post, RoutePlan, Worker, WorkerSecret,
};
use fangate_wire::handshake::ResponderKey;
use fangate_wire::{LinkKey, SecretKey};

use super::publisher::Publisher;
use super::thread::{Outputs, Spent, Thread};
use crate::fanout::tally::Tally;
use crate::pool::{Audience, Bot, Heard, Protocol};
use crate::progress::Progress;
use crate::workload::{PUBLISHES_PER_NEIGHBOUR, TICKS_PER_SECOND, Topology, time_of};

pub(super) const CHANNEL_SIZE: u32 = 50;
pub(super) const LINKS: u32 = 8;
/// A worker runs this many ticks in a row, so that its tables stay cached as on a core of its own.
pub(super) const TICKS_AT_ONCE: u32 = 15;
/// The most that one read of a link gives.
const READ_BYTES: usize = 64 << 10;
const SETTLING_TICKS: u32 = 15;
/// No login takes this many turns of the lobby.
const LOGIN_TURNS: usize = 20;

/// What the backends do during a tick.
#[derive(Clone, Copy, PartialEq)]
enum Backends {
    Quiet,
    Publishing,
}

/// One backend and its clients.
struct Game {
    publisher: Publisher,
    link: ConnectionId,
    bots: Vec<Bot>,
    tally: Tally,
}

pub(super) struct Machine {
    lobby: Thread<Lobby>,
    hub: Thread<Hub>,
    workers: Vec<Thread<Worker>>,
    /// By worker and connection id: the client's game, and its number there.
    clients: Vec<Vec<(usize, usize)>>,
    games: Vec<Game>,
    /// Every game has this same topology.
    topology: Topology,
    tick: u32,
}

impl Machine {
    /// Logs everybody in through the real lobby.
    pub(super) fn start(workers: u32, clients_per_worker: u32) -> Result<Self> {
        let per_game = (workers * clients_per_worker).div_ceil(LINKS);
        let topology = Topology::neighbours(per_game, CHANNEL_SIZE.min(per_game));
        let limits = Arc::new(limits(workers, per_game * LINKS)?);
        let secret_key = SecretKey::generate()?;
        let link_key = LinkKey::generate()?;
        let mut keyring = Keyring::default();
        let keys = [ResponderKey::Client(secret_key.clone()), ResponderKey::Link(link_key.clone())];
        ensure!(keys.into_iter().all(|key| keyring.add(key, Vec::new())), "two keys share an id");
        let worker = |index| Thread::new(Worker::new(index, limits.clone(), WorkerSecret([0; 32])));
        let mut machine = Self {
            lobby: Thread::new(Lobby::new(limits.clone(), keyring)),
            hub: Thread::new(Hub::new(limits.clone())),
            workers: (0..limits.workers).map(worker).collect(),
            clients: vec![Vec::new(); limits.workers],
            games: Vec::new(),
            topology,
            tick: 0,
        };
        let total = (per_game * LINKS) as usize;
        let progress = Progress::counting(format!("{workers} workers: logging in"), total);
        for game in 0..LINKS as usize {
            machine.add_game(Publisher::new(format!("game{game}"), &link_key, topology)?)?;
            for number in 0..per_game as usize {
                let token = format!("game{game} {number}");
                machine.add_client(Bot::new(&secret_key.public(), &token, Instant::now())?)?;
                progress.set_count(game * per_game as usize + number);
            }
        }
        machine.settle()?;
        Ok(machine)
    }

    /// Publishes for `ticks`, checks every delivery, and returns what the hub and each worker
    /// spent.
    pub(super) fn measure(&mut self, ticks: u32) -> Result<(Spent, Vec<Spent>)> {
        self.play(TICKS_AT_ONCE, Backends::Publishing)?;
        self.take_spent();
        for _ in 0..ticks / TICKS_AT_ONCE {
            self.play(TICKS_AT_ONCE, Backends::Publishing)?;
        }
        for Game { publisher, tally, .. } in &mut self.games {
            tally.timing.settle();
            let faults = tally.faults.of_messages();
            ensure!(faults.is_empty(), "{}", faults.join(", "));
            let due = publisher.published * self.topology.channel_size();
            let delivered = tally.timing.delivered;
            ensure!(delivered == due, "{delivered} of {due} deliveries arrived");
        }
        Ok(self.take_spent())
    }

    fn take_spent(&mut self) -> (Spent, Vec<Spent>) {
        let workers = self.workers.iter_mut().map(|worker| std::mem::take(&mut worker.spent));
        (std::mem::take(&mut self.hub.spent), workers.collect())
    }

    fn now(&self) -> Moment {
        Moment::START + time_of(self.tick)
    }

    fn add_game(&mut self, mut publisher: Publisher) -> Result<()> {
        let Handover::Hub(admission) = self.log_in(PeerSource::Link, &mut publisher)? else {
            bail!("the lobby took a backend for a client");
        };
        let link = self.hub.node.admit(self.now(), admission);
        let tally = Tally::new(self.topology, Instant::now());
        self.games.push(Game { publisher, link, bots: Vec::new(), tally });
        self.settle()
    }

    /// Logs a client in, and adds it to the game that was added last.
    fn add_client(&mut self, mut bot: Bot) -> Result<()> {
        let peer_source = PeerSource::Client(SocketAddr::from((Ipv4Addr::LOCALHOST, 1)));
        let Handover::Worker(worker, admission) = self.log_in(peer_source, &mut bot)? else {
            bail!("the lobby took a client for a backend");
        };
        let now = self.now();
        let id = self.workers[worker].node.admit(now, admission);
        assert_eq!(id as usize, self.clients[worker].len(), "no client has left");
        let game = self.games.len() - 1;
        self.clients[worker].push((game, self.games[game].bots.len()));
        self.games[game].bots.push(bot);
        Ok(())
    }

    fn log_in(&mut self, peer_source: PeerSource, peer: &mut impl Protocol) -> Result<Handover> {
        let now = self.now();
        let id = self.lobby.node.admit(now, peer_source);
        for _ in 0..LOGIN_TURNS {
            write(peer, id, &mut self.lobby.received);
            let mut outputs = Outputs::default();
            self.lobby.run(now, &mut outputs);
            for (_, bytes) in outputs.sent {
                read(peer, bytes, |_| {})?;
            }
            self.deliver(outputs.posts)?;
            if outputs.released.contains(&id) {
                return Ok(self.lobby.node.handle_released(id));
            }
        }
        bail!("a login did not finish")
    }

    /// Lets attachments reach the backends, and their joins come back.
    fn settle(&mut self) -> Result<()> {
        for _ in 0..SETTLING_TICKS {
            self.play(1, Backends::Quiet)?;
        }
        Ok(())
    }

    /// Runs the hub for `ticks`, and then each worker through the same ticks.
    fn play(&mut self, ticks: u32, backends: Backends) -> Result<()> {
        let mut schedules: Vec<_> = self.workers.iter().map(|_| Vec::new()).collect();
        for _ in 0..ticks {
            self.tick += 1;
            self.run_hub(backends)?;
            let now = self.now();
            for (worker, schedule) in self.workers.iter_mut().zip(&mut schedules) {
                schedule.push((now, std::mem::take(&mut worker.mail)));
            }
        }
        for (index, schedule) in schedules.into_iter().enumerate() {
            let mut outputs = Outputs::default();
            for (now, mail) in schedule {
                self.workers[index].mail = mail;
                self.workers[index].run(now, &mut outputs);
            }
            for (id, bytes) in outputs.sent {
                let (game, number) = self.clients[index][id as usize];
                let Game { bots, tally, .. } = &mut self.games[game];
                read(&mut bots[number], bytes, tally.listen(number, Instant::now()))?;
            }
            self.deliver(outputs.posts)?;
        }
        Ok(())
    }

    fn run_hub(&mut self, backends: Backends) -> Result<()> {
        let per_second = u64::from(self.topology.channels) * PUBLISHES_PER_NEIGHBOUR;
        let due_by = |tick: u32| per_second * u64::from(tick) / u64::from(TICKS_PER_SECOND);
        for Game { publisher, link, .. } in &mut self.games {
            if backends == Backends::Publishing {
                let count = due_by(self.tick) - due_by(self.tick - 1);
                publisher.publish_up_to(publisher.published + count, self.tick);
            }
            write(publisher, *link, &mut self.hub.received);
        }
        let mut outputs = Outputs::default();
        self.hub.run(self.now(), &mut outputs);
        for (link, bytes) in outputs.sent {
            let game = self.games.iter_mut().find(|game| game.link == link);
            read(&mut game.expect("every link is a game's").publisher, bytes, |_| {})?;
        }
        self.deliver(outputs.posts)
    }

    fn deliver(&mut self, posts: Vec<Post>) -> Result<()> {
        for post in posts {
            match post {
                Post::Lobby(mail) => self.lobby.mail.push(mail),
                Post::Hub(mail) => self.hub.mail.push(mail),
                Post::Worker(index, mail) => self.workers[index].mail.push(mail),
                Post::Job(job) => self.lobby.mail.push(answer(job)?),
                Post::Cluster(_) => bail!("the gateway has no cluster"),
            }
        }
        Ok(())
    }
}

/// The gateway's default limits, adapted to peers that send no heartbeats.
fn limits(workers: u32, clients: u32) -> Result<Limits> {
    let text = format!("workers = {workers}\nmax_clients = {clients}");
    let mut limits = GatewaySettings::from_toml(&text, Path::new("gateway.toml"))?.limits()?;
    limits.idle_timeout = Duration::MAX;
    limits.link_timeout = Duration::MAX;
    Ok(limits)
}

/// Does the login pool's work. A token is a backend's name and the client's number there.
fn answer(job: Job) -> Result<LobbyMail> {
    match job {
        Job::Handshake(id, key, preamble, message) => {
            Ok(LobbyMail::Handshaken(id, key.respond(preamble, &message)))
        }
        Job::Token(id, token) => {
            let (game, number) = token.split_once(' ').expect("the machine made the token");
            let identity = Identity {
                user: token.as_str().into(),
                routes: vec![RoutePlan::from_token("game", game)],
                channels: Vec::new(),
                data: number.into(),
                login_time_ms: 0,
            };
            Ok(LobbyMail::Verified(id, Ok(identity)))
        }
        Job::Tls(..) => bail!("the gateway has no browsers"),
    }
}

fn write(peer: &mut impl Protocol, id: ConnectionId, received: &mut Vec<(ConnectionId, Vec<u8>)>) {
    let output = peer.output();
    received.extend(output.chunks(READ_BYTES).map(|bytes| (id, bytes.to_vec())));
    let count = output.len();
    peer.advance_output(count);
}

/// Passes bytes from the gateway to a peer, and fails if they close it.
fn read(
    peer: &mut impl Protocol,
    mut bytes: Vec<u8>,
    mut sink: impl FnMut(Heard<'_>),
) -> Result<()> {
    let mut outcome = Ok(());
    peer.handle_input(&mut bytes, Instant::now(), |heard| match heard {
        Heard::Closed(why) => outcome = Err(anyhow::Error::msg(why)),
        heard => sink(heard),
    });
    outcome
}
