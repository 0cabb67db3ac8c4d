//! A peer, behind a publisher that makes the most of it: it holds back what may wait, joins that
//! within each channel, and sends a copy of an event at once to each player whom it concerns.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use hashbrown::HashMap;

use super::recording::{Command, Input, Recording};
use super::replay::Server;
use super::tally::Framing;
use crate::pool::Pool;
use crate::process::Process;
use crate::systems::{Peer, Relay, Subscriber, Subscription, Tls};

/// A client's own subscription races with the publishes, so it is made this many ticks early, and
/// ended this many late.
const RACE_TICKS: usize = 6;

pub(super) struct PeerServer<'a, R: Relay> {
    peer: Peer<R>,
    recording: &'a Recording,
    /// What may wait is published on every tick that is a multiple of this.
    batch_ticks: usize,
    /// The channels that each player starts in. The first is the player's own channel.
    first_channels: Vec<Vec<u32>>,
    /// The changes of subscription in each tick.
    changes: Vec<Vec<Subscription>>,
    /// The joined messages that are held back, by channel.
    held: BTreeMap<u32, Vec<u8>>,
    input_bytes: usize,
}

impl<'a, R: Relay> PeerServer<'a, R> {
    pub(super) fn start(
        host: IpAddr,
        cores: &[usize],
        recording: &'a Recording,
        batch_ticks: usize,
    ) -> Result<Self> {
        let mut peer = Peer::<R>::start_with(host, cores, R::ARGUMENTS)?;
        peer.write(R::listen_to_inputs);
        let mut server = Self {
            peer,
            recording,
            batch_ticks,
            first_channels: (0..recording.players() as u32).map(|player| vec![player]).collect(),
            changes: vec![Vec::new(); recording.ticks.len()],
            held: BTreeMap::new(),
            input_bytes: 0,
        };
        server.plan_subscriptions();
        Ok(server)
    }

    /// A subscription must outlast its membership until what was held back has been published. Two
    /// that then overlap become one.
    fn plan_subscriptions(&mut self) {
        let lead = if R::SUBSCRIBER == Subscriber::Client { RACE_TICKS } else { 0 };
        let lag = lead + self.batch_ticks;
        let mut wishes = Vec::new();
        let mut wish = |tick: Option<usize>, channel: u32, players: &[u32], is_wanted: bool| {
            wishes.extend(
                players.iter().map(|&player| (tick, Subscription { player, channel, is_wanted })),
            );
        };
        for (channel, players) in (0..).zip(&self.recording.first_members) {
            wish(None, channel, players, true);
        }
        for (index, tick) in self.recording.ticks.iter().enumerate() {
            for command in &tick.commands {
                match command {
                    Command::Join { channel, players } => {
                        wish(index.checked_sub(lead), *channel, players, true);
                    }
                    Command::Leave { channel, players } | Command::Close { channel, players } => {
                        wish(Some(index + lag), *channel, players, false);
                    }
                    Command::Send { .. } | Command::Publish { .. } | Command::Hurry { .. } => {}
                }
            }
        }
        wishes.sort_by_key(|&(tick, change)| (tick, !change.is_wanted));
        let mut counts = HashMap::<(u32, u32), u32>::new();
        for (tick, change) in wishes {
            let count = counts.entry((change.player, change.channel)).or_default();
            let was_wanted = *count > 0;
            *count = if change.is_wanted { *count + 1 } else { *count - 1 };
            match tick {
                _ if was_wanted == (*count > 0) => {}
                None => self.first_channels[change.player as usize].push(change.channel),
                Some(tick) if tick < self.changes.len() => self.changes[tick].push(change),
                Some(_) => {}
            }
        }
    }
}

impl<R: Relay> Server for PeerServer<'_, R> {
    type Client = Tls<R>;
    const FRAMING: Framing = Framing::Joined;

    fn address(&self) -> SocketAddr {
        self.peer.address
    }

    fn process(&self) -> &Process {
        &self.peer.process
    }

    fn client(&mut self, player: u32) -> Result<Tls<R>> {
        self.peer.open_client(|out| R::open_player(&self.first_channels[player as usize], out))
    }

    fn send_input(client: &mut Tls<R>, input: &Input) {
        let mut payload = vec![0; 1 + input.bytes];
        payload[0] = input.kind as u8;
        R::send_input(input.player, &payload, client.plain_output());
    }

    fn play(&mut self, tick: usize, clients: &mut Pool<Tls<R>>) {
        let recording = self.recording;
        let mut urgent = BTreeMap::<u32, Vec<u8>>::new();
        for command in &recording.ticks[tick].commands {
            let (channel, message, is_copy) = match *command {
                Command::Send { player, message } => (player, message, false),
                Command::Publish { channel, message, .. } => (channel, message, false),
                Command::Hurry { player, event: Some(message) } => (player, message, true),
                _ => continue,
            };
            let recorded = recording.messages[message as usize];
            let joined =
                if is_copy || recorded.wait_ms == 0 { &mut urgent } else { &mut self.held };
            let joined = joined.entry(channel).or_default();
            joined.push(recorded.kind as u8);
            recording.write_payload(message, joined);
        }
        let changes = &self.changes[tick];
        match R::SUBSCRIBER {
            Subscriber::Backend => self.peer.write(|out| R::subscribe(changes, out)),
            Subscriber::Client => {
                for change in changes {
                    clients.with(change.player as usize, |client| {
                        R::subscribe(&[*change], client.plain_output());
                    });
                }
            }
        }
        self.peer.write(|out| R::publish_urgent(&urgent, out));
        if (tick + 1).is_multiple_of(self.batch_ticks) || tick + 1 == recording.ticks.len() {
            let held = std::mem::take(&mut self.held);
            self.peer.write(|out| R::publish_joined(&held, out));
        }
    }

    fn exchange(&mut self) -> Result<bool> {
        self.peer.exchange(|inputs| self.input_bytes += inputs.len())
    }

    fn input_bytes(&self) -> usize {
        self.input_bytes
    }
}
