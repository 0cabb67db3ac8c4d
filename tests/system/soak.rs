//! Churn, slow readers, cut connections and dying backends for a long time leave nothing behind.
//!
//! `FANGATE_SOAK=10m cargo test --release --test system soak -- --ignored --nocapture`

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fangate_wire::Reason;
use fangate_wire::link::{FromBackend, Message};
use socket2::SockRef;

use crate::support::roamer::Roamer;
use crate::support::{Backend, Client, Gateway, Got, Heard, eventually};

const CLIENTS: usize = 2000;
/// The first of the clients never read.
const SLOW_CLIENTS: usize = 50;
const CHURN_PER_ROUND: usize = 20;
const ROUNDS_PER_KILL: u32 = 100;
/// However slow the machine, this many rounds take a client that never reads beyond its backlog.
const MIN_ROUNDS: u32 = 25;
const ROUND: Duration = Duration::from_millis(100);
/// Tables keep the size that their peak gave them, and receive buffers stay resident once used.
const RETAINED_BYTES: u64 = 16 << 20;

/// What a client leaves behind expires soon, and a reader that never reads soon fills its backlog.
const FLAGS: &str = "--close-timeout 2s --route-memory 2s --resume-window 5s --idle-timeout 24h \
    --client-backlog-bytes 256KiB --max-link-frame-bytes 192KiB";

struct Soak<'a> {
    gateway: &'a Gateway,
    backend: Backend,
    clients: Vec<(String, Client)>,
    handles: HashMap<String, u64>,
    logins: usize,
}

impl Soak<'_> {
    fn log_in(&mut self) -> (String, Client) {
        self.logins += 1;
        let user = self.logins.to_string();
        let client = self.gateway.client(&user, &[("world", "oman")]);
        (user, client)
    }

    /// Whether it was a client's message.
    fn hear(&mut self) -> bool {
        match self.backend.next() {
            Heard::Attached { handle, user, .. } => {
                self.backend.join("all", &[handle]);
                self.handles.insert(user, handle);
            }
            Heard::Detached(gone, _) => self.handles.retain(|_, handle| *handle != gone),
            Heard::Message(..) => return true,
            other => panic!("unexpected {other:?}"),
        }
        false
    }

    fn kill_the_backend(&mut self) {
        // A killed process resets its sockets.
        SockRef::from(&self.backend.stream).set_linger(Some(Duration::ZERO)).unwrap();
        let (address, key) = (self.gateway.backend_address(), &self.gateway.keys.link_key);
        drop(std::mem::replace(&mut self.backend, self.gateway.backend("placeholder")));
        eventually("the name is free", || {
            Backend::link(address, key, "oman", false).map(|new| self.backend = new).is_ok()
        });
        self.handles.clear();
        for (_, client) in &mut self.clients[SLOW_CLIENTS..] {
            assert_eq!(client.next(), Got::RouteDown(0, Reason::LINK_LOST));
            assert_eq!(client.next(), Got::RouteUp(0));
        }
    }

    /// Leaves a session that has resumed once, and is then away until its window ends.
    fn roam(&mut self) {
        self.logins += 1;
        let token = self.gateway.token(&self.logins.to_string(), &[("world", "oman")]);
        let claim = Roamer::with_token(self.gateway, &token).cut();
        Roamer::resume(self.gateway, &claim).unwrap().cut();
    }

    fn round(&mut self, round: u32, rng: &mut fastrand::Rng) {
        for _ in 0..CHURN_PER_ROUND {
            self.clients[rng.usize(..CLIENTS)] = self.log_in();
        }
        self.roam();
        for index in SLOW_CLIENTS..CLIENTS {
            while !self.handles.contains_key(&self.clients[index].0) {
                self.hear();
            }
        }
        self.clients[SLOW_CLIENTS..]
            .iter_mut()
            .for_each(|(_, client)| client.send(0, round, &[0; 32]));
        (SLOW_CLIENTS..CLIENTS).for_each(|_| while !self.hear() {});

        let slow: Vec<u64> = self.clients[..SLOW_CLIENTS]
            .iter()
            .filter_map(|(user, _)| self.handles.get(user))
            .copied()
            .collect();
        self.backend.command(&[FromBackend::Multicast {
            handles: slow[..].into(),
            message: Message::reliable(0, &[0; 60_000]),
        }]);
        self.backend.publish("all", Message::reliable(round, &[0; 32]));
        for (_, client) in &mut self.clients[SLOW_CLIENTS..] {
            assert_eq!(client.next(), Got::Message(round, vec![0; 32]));
        }
    }
}

fn soak(gateway: &Gateway, duration: Duration) -> usize {
    let mut soak = Soak {
        gateway,
        backend: gateway.backend("oman"),
        clients: Vec::new(),
        handles: HashMap::new(),
        logins: 0,
    };
    soak.clients = (0..CLIENTS).map(|_| soak.log_in()).collect();
    let (started, mut rng) = (Instant::now(), fastrand::Rng::with_seed(1));
    for round in (1..).take_while(|round| *round <= MIN_ROUNDS || started.elapsed() < duration) {
        if round % ROUNDS_PER_KILL == 5 {
            soak.kill_the_backend();
        }
        soak.round(round, &mut rng);
        std::thread::sleep((ROUND * round).saturating_sub(started.elapsed()));
    }
    soak.logins
}

fn leaves_nothing_behind(io: &str) {
    let duration =
        humantime::parse_duration(&std::env::var("FANGATE_SOAK").unwrap_or("10s".into())).unwrap();
    let gateway = Gateway::start(io, FLAGS);
    gateway.assert_at_rest();
    let (descriptors, cold) = (gateway.process.descriptors(), gateway.process.resident_bytes());
    // Memory after the short first part shows what is kept once, and after the second what grows.
    for part in [duration / 10, duration] {
        let logins = soak(&gateway, part);
        gateway.process.await_descriptors(descriptors);
        for counter in
            ["lane_sent_datagrams_total", "lane_received_datagrams_total", "resumes_total"]
        {
            assert!(gateway.metric(counter) > 0, "{counter} is 0");
        }
        for gauge in [
            "clients",
            "links",
            "memberships",
            "client_queue_bytes",
            "batch_bytes",
            "link_queue_bytes",
        ] {
            gateway.await_metric(gauge, 0..=0);
        }
        eventually("memory falls back", || {
            gateway.process.resident_bytes() < cold + RETAINED_BYTES
        });
        gateway.assert_at_rest();
        let (resident, too_slow) = (
            gateway.process.resident_bytes(),
            gateway.metric(r#"client_closes_total{reason="too_slow"}"#),
        );
        assert!(too_slow > 0, "no client that never reads was closed");
        println!(
            "{io}, {part:?}: {logins} logins, {too_slow} too slow, {descriptors} descriptors, resident {cold} -> {resident}"
        );
    }
}

#[test]
#[ignore = "takes as long as FANGATE_SOAK says"]
fn on_uring() {
    leaves_nothing_behind("uring");
}

#[test]
#[ignore = "takes as long as FANGATE_SOAK says"]
fn on_epoll() {
    leaves_nothing_behind("epoll");
}
