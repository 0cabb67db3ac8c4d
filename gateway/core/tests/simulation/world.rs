//! One run: chaos, then calm in which everything owed must arrive, then a drain that leaves nothing.

pub mod fallback;
mod paths;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

use fangate_gateway_core::{Counter, Keyring, Limits, LobbyMail, Moment, PeerSource, Post};
use fangate_wire::client::FromClient;
use fangate_wire::handshake::{Preamble, ResponderKey};
use fangate_wire::link::FromBackend;
use fangate_wire::{Close, LinkKey, Reason, SecretKey, capability};
use fastrand::Rng;

use crate::backend::{Backend, Encoded, NAMES, USERS};
use crate::client::Client;
use crate::datagrams::Datagrams;
use crate::host::Host;
use crate::model::Model;
use crate::network::{Aes, Peer};
use crate::session::Session;

const CHAOS_STEPS: usize = 5000;
const MAX_CALM_ROUNDS: usize = 200_000;

/// The keyring, and the preambles of a client and of a link.
static KEYS: LazyLock<(Keyring, [Preamble; 2])> = LazyLock::new(|| {
    let keys = [
        ResponderKey::Client(SecretKey::from_bytes([1; 32])),
        ResponderKey::Link(LinkKey::from_bytes([2; 32])),
    ];
    let mut keyring = Keyring::default();
    assert!(keys.iter().all(|key| keyring.add(key.clone(), Vec::new())));
    (keyring, keys.map(|key| key.preamble()))
});

/// Small enough that a few peers reach them.
pub fn limits(rng: &mut Rng, aes_records_per_key: Option<NonZeroU32>) -> Limits {
    let millis = Duration::from_millis;
    let workers = rng.usize(1..=4);
    Limits {
        workers,
        flush_interval: millis(rng.u64(1..20).saturating_sub(8)),
        max_flush_interval: millis(50),
        max_clients: rng.usize(USERS - 2..=USERS),
        max_links: 8,
        max_handshakes: 16,
        max_connections_per_address: 8,
        max_connection_rate_per_address: 1000,
        unlimited_addresses: Vec::new(),
        proxy_protocol_from: Vec::new(),
        websocket_origins: Vec::new(),
        websocket_behind_proxy: false,
        max_message_rate: 100_000,
        max_byte_rate: 1 << 30,
        max_frame_bytes: 1 << 17,
        max_link_frame_bytes: 1 << 17,
        max_channels_per_client: rng.usize(7..20),
        max_name_bytes: 32,
        reattach_rate: rng.usize(50..2000),
        resume_window: millis([0, 300, 3000, 30_000][rng.usize(..4)]),
        max_session_age: Duration::from_secs(86_400),
        resume_advertise: None,
        websocket_resume_advertise: None,
        lane: rng.u8(..4) > 0,
        lane_advertise: None,
        unacknowledged_bytes: 1 << rng.u32(10..19),
        client_backlog_bytes: 1 << rng.u32(11..20),
        route_backlog_bytes: 1 << rng.u32(7..12),
        inbox_bytes: 1 << rng.u32(10..20),
        link_window_bytes: 1 << rng.u32(8..14),
        link_backlog_bytes: 1 << 24,
        memory_budget: workers << rng.u32(16..24),
        heartbeat_interval: millis(100),
        handshake_timeout: millis(1000),
        idle_timeout: millis(rng.u64(1000..3000)),
        link_timeout: millis(3000),
        stall_timeout: millis(rng.u64(50..1000)),
        transfer_timeout: millis(rng.u64(30..1000)),
        close_timeout: millis(60_000),
        route_memory: millis(rng.u64(..2000)),
        route_fallback: millis([0, 5, 50, 500][rng.usize(..4)]),
        route_fallback_in_play: millis(rng.u64(..400)),
        drain_timeout: millis(100),
        retry_delay: millis(100),
        nats_timeout: (rng.u8(..3) == 0).then(|| millis(rng.u64(5..200))),
        aes_records_per_key,
    }
}

/// A peer, and the step until which it does nothing at all.
struct Actor<T>(T, usize);

struct World {
    rng: Rng,
    now: Moment,
    step: usize,
    host: Host,
    datagrams: Datagrams,
    model: Model,
    clients: Vec<Actor<Client>>,
    backends: Vec<Actor<Backend>>,
    dialled: usize,
    /// Half of the runs keep their backends, so that no client message may go missing.
    backends_fail: bool,
    takes_over: bool,
    upgrades: bool,
    /// How many records one of the gateway's AES keys seals. `None` if it lacks AES.
    gateway_aes: Option<NonZeroU32>,
}

/// Returns the gateway's counters.
pub fn run(seed: u64) -> Vec<(Counter, u64)> {
    let mut world = World::with_backends(seed);
    (0..CHAOS_STEPS).for_each(|_| world.chaos());
    world.settle();
    world.drain();
    Counter::TABLE.iter().map(|&(counter, ..)| (counter, world.host.count(counter))).collect()
}

/// Runs a calm with one client again and again. Another gateway takes its user one round later each
/// time, until the calm ends first. Gives the number of runs in which the client was replaced.
pub fn evict_in_each_round_of_a_calm(seed: u64) -> u64 {
    let mut replaced = 0;
    for round in 1.. {
        let mut world = World::with_backends(seed);
        world.host.evict_after(round);
        world.dial_a_client();
        world.settle();
        if !world.host.has_reached_eviction() {
            break;
        }
        replaced += world.host.count(Counter::ReplacedElsewhere);
    }
    replaced
}

impl World {
    fn with_backends(seed: u64) -> Self {
        Self::with_limits(seed, |_| {})
    }

    fn with_limits(seed: u64, adjust: impl FnOnce(&mut Limits)) -> Self {
        let mut rng = Rng::with_seed(seed);
        let gateway_aes = NonZeroU32::new([0, 1, 2, 5, 40, 0, 1 << 16][seed as usize % 7]);
        let mut limits = limits(&mut rng, gateway_aes);
        adjust(&mut limits);
        let model = Model {
            remembers_routes: std::array::from_fn(|_| rng.u8(..3) > 0),
            falls_back: !limits.route_fallback.is_zero(),
            ..Model::default()
        };
        let host = Host::new(limits, KEYS.0.clone(), seed % 5 == 1, &mut rng);
        let datagrams = Datagrams::new(&mut rng);
        let backends_fail = rng.bool();
        let (now, step, clients, backends, dialled) = Default::default();
        let mut world = Self {
            rng,
            now,
            step,
            host,
            datagrams,
            model,
            clients,
            backends,
            dialled,
            backends_fail,
            takes_over: seed.is_multiple_of(2),
            gateway_aes,
            upgrades: seed.is_multiple_of(3),
        };
        world.calm_until("the backends link", Self::has_every_backend);
        world
    }

    fn chaos(&mut self) {
        self.step += 1;
        // At times the clock all but stops, so that mail can outrun the shortest timers.
        let longest = if (self.step / 500) % 3 == 1 { 10 } else { 1500 };
        self.now += Duration::from_micros(self.rng.u64(..longest));
        match self.rng.u16(..1000) {
            0 if self.upgrades => self.host.upgrade(&mut self.now, &mut self.rng),
            0..450 => {
                self.host.turn(self.rng.usize(..self.host.threads()), self.now, &mut self.rng)
            }
            450..750 if !self.clients.is_empty() => self.stir_a_client(),
            750..990 if !self.backends.is_empty() => self.stir_a_backend(),
            990..998 => self.dial_a_client(),
            998 if self.backends_fail => {
                let name = self.rng.usize(..NAMES.len());
                self.dial_a_backend(name, self.takes_over);
            }
            999 => self.dial_missing_backends(),
            _ => {}
        }
        self.carry_datagrams();
        self.bury_the_closed();
    }

    /// One peer in four lacks AES.
    fn aes_of_the_latest_peer(&self) -> Aes {
        let peer = NonZeroU32::new([0, 1, 3, 20][self.dialled % 4]);
        Aes { peer, gateway: self.gateway_aes, on_lane: !self.dialled.is_multiple_of(5) }
    }

    fn dial_a_client(&mut self) {
        let number = self.dialled + 1;
        let user = self.rng.usize(..USERS);
        let map = self.rng.usize(1..3);
        self.model.token_maps.insert(number, map);
        let token = format!("{user} {number} {}", NAMES[map]);
        let offers =
            [0, capability::RESUME, capability::LANE, capability::STREAMS, capability::STREAMS];
        let offer = offers[self.rng.usize(..offers.len())];
        let mut session = (offer != 0).then(|| Session::new(offer, &mut self.rng));
        let peer = self.connect(number, &token, session.as_mut());
        self.clients.push(Actor(Client::new(number, user, peer, session), 0));
    }

    /// Opens a connection for a client's login or its resume.
    fn connect(&mut self, client: usize, token: &str, session: Option<&mut Session>) -> Peer {
        self.dialled += 1;
        let aes = self.aes_of_the_latest_peer();
        let mut hello = Vec::new();
        match session {
            Some(session) => {
                session.is_connected = false;
                let capabilities = aes.offer() | session.capabilities;
                FromClient::SessionHello { capabilities, token, request: session.request() }
            }
            None => FromClient::Hello { capabilities: aes.offer(), token },
        }
        .encode(&mut hello);
        let peer = Peer::dial(KEYS.1[0], hello, aes, &mut self.rng);
        self.datagrams.expect_key(client, peer.lane_keys);
        let peer_source = PeerSource::Client(([192, 0, 2, self.rng.u8(..3)], 1).into());
        self.host.accept(self.now, peer_source, peer.socket.clone());
        peer
    }

    fn dial_a_backend(&mut self, name: usize, takeover: bool) {
        self.dialled += 1;
        let aes = self.aes_of_the_latest_peer();
        let mut capabilities = aes.offer() | if self.rng.bool() { capability::AWAY } else { 0 };
        capabilities |= capability::WAIT | capability::PRESENCE | capability::LAST_VALUES;
        if name != 0 {
            capabilities |= capability::LAG;
        }
        if !self.model.remembers_routes[name] {
            capabilities |= capability::NO_ROUTE_MEMORY;
        }
        self.model.names_of_links.insert(self.dialled, name);
        let hello =
            FromBackend::Hello { capabilities, takeover, name: NAMES[name], claim: None }.encoded();
        let peer = Peer::dial(KEYS.1[1], hello, aes, &mut self.rng);
        self.host.accept(self.now, PeerSource::Link, peer.socket.clone());
        self.backends.push(Actor(Backend::new(self.dialled, name, peer), 0));
    }

    fn dial_missing_backends(&mut self) {
        for name in 0..NAMES.len() {
            if self.backends.iter().all(|Actor(backend, _)| backend.name != name) {
                self.dial_a_backend(name, false);
            }
        }
    }

    fn has_every_backend(&mut self) -> bool {
        self.dial_missing_backends();
        self.backends.len() == NAMES.len()
            && self.backends.iter().all(|Actor(backend, _)| backend.is_welcome)
    }

    fn stir_a_client(&mut self) {
        let (index, rng) = (self.rng.usize(..self.clients.len()), &mut self.rng);
        let Actor(client, frozen_until) = &mut self.clients[index];
        match rng.u16(..1000) {
            _ if self.step < *frozen_until => return,
            0..3 => return self.clients.swap_remove(index).0.peer.hang_up(rng.usize(..100)),
            3..5 if client.is_connected() => {
                client.say(FromClient::Close(Close::new(Reason::NORMAL, "")))
            }
            5..10 => *frozen_until = self.step + rng.usize(..4000),
            10..300 if client.is_welcome => {
                (0..rng.usize(1..6)).for_each(|_| client.send(rng.usize(..2), rng.usize(..200)))
            }
            300..320 if client.is_connected() => client.show_life(self.now),
            320..345 if client.can_resume() => self.cut(index),
            345..360 => self.disturb_lane(index),
            _ => client.read(self.now, 1 << rng.u32(3..17), &mut self.model),
        }
        self.flush_client(index);
    }

    fn stir_a_backend(&mut self) {
        let (index, rng, model) =
            (self.rng.usize(..self.backends.len()), &mut self.rng, &mut self.model);
        let Actor(backend, deaf_until) = &mut self.backends[index];
        match rng.u16(..1000) {
            500.. if self.step >= *deaf_until => backend.read(1 << rng.u32(5..17), model),
            _ if !backend.is_welcome => {}
            0..3 if self.backends_fail => {
                model.lost_a_backend[backend.route()] = true;

                let is_clean = rng.bool();
                backend.peer.hang_up(if is_clean { 0 } else { rng.usize(..2000) });
                // A takeover may cut its last commands off.

                model
                    .links_ended_cleanly
                    .extend((is_clean && !self.takes_over).then_some(backend.link));

                return drop(self.backends.swap_remove(index));
            }
            3..6 => *deaf_until = self.step + rng.usize(..2000),
            6..9 => backend.kick(rng),
            9..50 => backend.transfer(rng, model),
            50..150 => backend.answer_an_offer(rng),
            _ => (0..rng.usize(..6)).for_each(|_| backend.command(rng, model)),
        }
        backend.flush();
    }

    fn bury_the_closed(&mut self) {
        self.resume_the_ended();
        for Actor(mut client, _) in
            self.clients.extract_if(.., |Actor(client, _)| client.peer.has_ended())
        {
            client.peer.hang_up(0);
        }
        for Actor(mut backend, _) in
            self.backends.extract_if(.., |Actor(backend, _)| backend.peer.has_ended())
        {
            self.model.lost_a_backend[backend.route()] |= backend.is_welcome;
            if backend.closed == Some(Reason::GOING_AWAY) {
                assert!(
                    backend.attached.is_empty() && backend.offers.is_empty(),
                    "an attach has no detach"
                );
            }
            backend.peer.hang_up(0);
        }
    }

    /// Everybody reads, answers and shows signs of life, until `is_done`.
    fn calm_until(&mut self, what: &str, mut is_done: impl FnMut(&mut Self) -> bool) {
        for round in 0..MAX_CALM_ROUNDS {
            if is_done(self) {
                return;
            }
            self.now += Duration::from_millis(2);
            (0..self.host.threads())
                .for_each(|thread| self.host.turn(thread, self.now, &mut self.rng));
            self.carry_datagrams();
            for index in 0..self.clients.len() {
                let Actor(client, frozen_until) = &mut self.clients[index];
                *frozen_until = 0;
                client.read(self.now, usize::MAX, &mut self.model);
                if client.is_connected() && round % 50 == 0 {
                    client.show_life(self.now);
                }
                self.flush_client(index);
            }
            for Actor(backend, _) in &mut self.backends {
                backend.answer_an_offer(&mut self.rng);
                backend.read(usize::MAX, &mut self.model);
                if backend.is_welcome && round % 50 == 0 {
                    backend.say(FromBackend::Heartbeat);
                }
            }
            self.bury_the_closed();
        }
        panic!("it never happens that {what}");
    }

    fn is_at_rest(&mut self) -> bool {
        let is_idle = |peer: &Peer| peer.socket.borrow().inward.bytes.is_empty();
        self.has_every_backend()
            && self.host.count(Counter::Clients) == self.clients.len() as u64
            && !self.host.is_trickling()
            && self.backends.iter().flat_map(|it| it.0.watches.values()).all(|it| it.is_listed)
            && self
                .backends
                .iter()
                .all(|Actor(backend, _)| is_idle(&backend.peer) && backend.transferring.is_empty())
            && self
                .clients
                .iter()
                .all(|Actor(client, _)| is_idle(&client.peer) && client.is_settled())
            && [Counter::BatchBytes, Counter::LinkQueueBytes, Counter::ClientQueueBytes]
                .map(|gauge| self.host.count(gauge))
                == [0; 3]
    }

    /// Mail and frames that are being gathered show in no gauge, so one quiet round is not enough.
    /// Another gateway may take a user at any moment, even in a calm. That client's `Detached`
    /// frames are then such mail, so the count starts again.
    fn await_rest(&mut self) {
        let mut quiet_rounds = 0;
        let mut population = None;
        self.calm_until("every route is up and every queue is empty", |world| {
            let present = (world.host.count(Counter::Clients), world.clients.len());
            if population.replace(present) != Some(present) {
                quiet_rounds = 0;
            }
            quiet_rounds += usize::from(world.is_at_rest());
            quiet_rounds == 30
        });
    }

    fn settle(&mut self) {
        self.await_rest();
        self.clients
            .iter_mut()
            .for_each(|Actor(client, _)| (0..2).for_each(|route| client.send(route, 0)));
        self.await_rest();
        for Actor(client, _) in &self.clients {
            client.check_all_heard(&self.model);
            for (index, route) in client.routes.iter().enumerate() {
                assert!(
                    self.model.heard.contains(&[client.number, index, route.sent - 1]),
                    "a route is up and deaf"
                );
                let attachment = &mut self.model.attachments[route.attachment.unwrap()];
                attachment.skip_to(attachment.owed.len());
            }
        }
        self.check_watches();
        self.model.check_skipped_latest();
        self.model.check_first_messages();
        let attachments: usize =
            self.backends.iter().map(|Actor(backend, _)| backend.attached.len()).sum();
        assert_eq!(attachments, 2 * self.clients.len(), "an attach has no detach");
    }

    /// At rest, each watch's list and changes add up to its channel's members.
    fn check_watches(&mut self) {
        let backends = || self.backends.iter().map(|Actor(backend, _)| backend);
        let mut members: BTreeMap<_, _> =
            backends().flat_map(|backend| backend.clients_by_channel(&self.model)).collect();
        for Actor(client, _) in &self.clients {
            members.insert(format!("user/{}", client.user), [client.number].into());
        }
        let mut count = 0;
        for watch in backends().flat_map(|backend| backend.watches.values()) {
            let expected =
                Vec::from_iter(members.get(&watch.channel).into_iter().flatten().copied());
            assert_eq!(watch.clients(), expected, "the watch of {} is wrong", watch.channel);
            count += 1;
        }
        assert_eq!(self.host.count(Counter::Watches), count, "a watch has outlived its end");
    }

    fn drain(&mut self) {
        (0..3).for_each(|_| self.dial_a_client());
        let midway = self.now + Duration::from_millis(self.rng.u64(..40));
        self.calm_until("time passes", |world| world.now >= midway);
        self.host.deliver(Post::Lobby(LobbyMail::Drain));
        self.calm_until("the gateway stops", |world| {
            // A stopped gateway would refuse the connection.
            for session in world.clients.iter_mut().flat_map(|it| &mut it.0.session) {
                session.ticket.clear();
            }
            world.host.is_finished()
        });
        assert!(self.clients.is_empty() && self.backends.is_empty());
        use Counter::{ClientQueueBytes, Clients, Handshakes, Memberships};
        assert_eq!(
            [Clients, Handshakes, Memberships, ClientQueueBytes]
                .map(|gauge| self.host.count(gauge)),
            [0; 4]
        );
    }
}
