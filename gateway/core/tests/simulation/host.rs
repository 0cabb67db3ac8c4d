//! Stands in for the threads and the driver. Any of them may run at any time, for any part of
//! its pending work.

mod nats;
mod upgrade;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fangate_gateway_core::{
    Action, ClientAdmission, ConnectionId, Counter, Handover, Hub, Identity, Job, Keyring,
    LanePath, Limits, LinkAdmission, Lobby, LobbyMail, Moment, Node, OutputCheck, PeerSource, Post,
    RoutePlan, Worker, WorkerSecret,
};
use fangate_wire::handshake::{MESSAGE_BYTES, REPLY_BYTES};
use fastrand::Rng;

use crate::network::{Socket, session};

/// Beside `flush_interval`, any message may be kept this long: for the rest of its tick, and so that
/// timers fire together.
const PACING: Duration = Duration::from_micros(4500);

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Read,
    Pause,
    Close,
    Release,
}

struct Attached {
    socket: Socket,
    goal: Goal,
    sending: Option<(Vec<u8>, usize)>,
    end_was_reported: bool,
}

enum Letter<M, A> {
    Mail(M),
    Socket(Socket, A),
}

struct Thread<N: Node, A> {
    node: N,
    letters: VecDeque<Letter<N::Mail, A>>,
    sockets: BTreeMap<ConnectionId, Attached>,
    /// When the node asked to be run again. It is not run earlier unless something happens.
    deadline: Moment,
    /// Whether the node has run since its invariants were checked.
    has_changed: bool,
}

impl<N: Node, A> Thread<N, A> {
    fn new(node: N) -> Self {
        Self {
            node,
            letters: VecDeque::new(),
            sockets: BTreeMap::new(),
            deadline: Moment::START,
            has_changed: false,
        }
    }

    fn open(&mut self, id: ConnectionId, socket: Socket) {
        let attached =
            Attached { socket, goal: Goal::Read, sending: None, end_was_reported: false };
        assert!(self.sockets.insert(id, attached).is_none(), "an id was reused too early");
        self.deadline = Moment::START;
    }

    fn turn(
        &mut self,
        now: Moment,
        rng: &mut Rng,
        admit: impl Fn(&mut N, Moment, A) -> ConnectionId,
    ) -> Vec<Post> {
        let mut happened = false;
        for (&id, attached) in &mut self.sockets {
            happened |= rng.u8(..4) > 0 && attached.serve(id, &mut self.node, now, rng);
        }
        for (id, attached) in
            self.sockets.extract_if(.., |_, attached| attached.goal == Goal::Close && rng.bool())
        {
            attached.socket.borrow_mut().outward.ended = true;
            self.node.handle_closed(id);
            happened = true;
        }
        while let Some(letter) = self.letters.pop_front_if(|_| rng.u8(..16) > 0) {
            match letter {
                Letter::Mail(mail) => self.node.handle_mail(now, mail),
                Letter::Socket(socket, admission) => {
                    let id = admit(&mut self.node, now, admission);
                    self.open(id, socket);
                }
            }
            happened = true;
        }
        if happened || now >= self.deadline {
            self.deadline = self.node.advance(now);
            self.has_changed = true;
        }
        std::iter::from_fn(|| self.node.poll_action())
            .collect::<Vec<_>>()
            .into_iter()
            .filter_map(|action| self.act(now, action))
            .collect()
    }

    /// In most turns nothing happens, and checking after those would find nothing new.
    fn check_if_changed(&mut self, check_invariants: fn(&N)) {
        if std::mem::take(&mut self.has_changed) {
            check_invariants(&self.node);
        }
    }

    fn act(&mut self, now: Moment, action: Action) -> Option<Post> {
        let mut aim = |id, goal| {
            let attached = self.sockets.get_mut(&id).unwrap();
            assert!(
                matches!(attached.goal, Goal::Read | Goal::Pause),
                "an action after a close or release"
            );
            attached.goal = goal;
        };
        match action {
            Action::Pause(id) => aim(id, Goal::Pause),
            Action::Resume(id) => aim(id, Goal::Read),
            Action::Close(id) => aim(id, Goal::Close),
            Action::Release(id) => aim(id, Goal::Release),
            Action::CheckInput(id) => {
                if !self.sockets[&id].socket.borrow().inward.bytes.is_empty() {
                    self.node.handle_input_waiting(now, id);
                }
            }
            Action::CheckOutput(id, sent_bytes) => {
                let Attached { socket, sending, .. } = &self.sockets[&id];
                let unsent = sending.as_ref().map_or(0, |(bytes, done)| bytes.len() - done);
                let unacknowledged_bytes = unsent + socket.borrow().outward.bytes.len();
                let round_trip = Duration::ZERO;
                let check = OutputCheck { sent_bytes, unacknowledged_bytes, round_trip };
                self.node.handle_output_checked(now, id, check);
            }
            Action::Send(id, bytes) => {
                let earlier = self.sockets.get_mut(&id).unwrap().sending.replace((bytes, 0));
                assert!(
                    earlier.is_none() && !self.sockets[&id].socket.borrow().outward.ended,
                    "a send out of turn"
                );
            }
            Action::ShutDown(id) => {
                assert!(self.sockets[&id].sending.is_none(), "a shutdown would cut a send short");
                self.sockets[&id].socket.borrow_mut().outward.ended = true;
            }
            Action::Post(post) => return Some(*post),
        }
        None
    }

    fn is_finished(&self) -> bool {
        self.node.is_finished() && self.sockets.is_empty() && self.letters.is_empty()
    }
}

impl Attached {
    /// Whether the node heard of anything.
    fn serve(
        &mut self,
        id: ConnectionId,
        node: &mut impl Node,
        now: Moment,
        rng: &mut Rng,
    ) -> bool {
        let mut wires = self.socket.borrow_mut();
        let mut happened = false;
        if let Some((bytes, done)) = self.sending.as_mut().filter(|_| self.goal != Goal::Close) {
            let room = if wires.peer_is_gone {
                usize::MAX
            } else {
                wires.outward_capacity - wires.outward.bytes.len()
            };
            let count = room.min(bytes.len() - *done);
            wires.outward.bytes.extend(&bytes[*done..*done + count]);
            *done += count;
            if let Some((bytes, _)) = self.sending.take_if(|(bytes, done)| *done == bytes.len()) {
                node.handle_sent(now, id, bytes);
                happened = true;
            }
        }
        // With io_uring a receive may still complete after it was cancelled.
        if self.end_was_reported
            || self.goal == Goal::Close
            || (self.goal != Goal::Read && rng.u8(..100) > 0)
        {
            return happened;
        }
        let most = if self.goal == Goal::Read { 1 << rng.u32(..15) } else { 64 };
        match wires.inward.take(most) {
            bytes if !bytes.is_empty() => node.handle_received(now, id, &bytes),
            _ if wires.inward.ended => {
                self.end_was_reported = true;
                node.handle_ended(now, id);
            }
            _ => return happened,
        }
        true
    }
}

pub struct Host {
    lobby: Thread<Lobby, std::convert::Infallible>,
    hub: Thread<Hub, LinkAdmission>,
    workers: Vec<Thread<Worker, ClientAdmission>>,
    jobs: Vec<Job>,
    nats: nats::Nats,
    /// How many turns the hub has still to miss, once the planned eviction is due.
    hub_pause: usize,
    limits: Limits,
    keyring: Keyring,
    has_tiny_slices: bool,
    retired: Vec<upgrade::Retired>,
    /// Those that wait in the workers' sockets, and those that the workers have sent.
    pub datagrams_in: Vec<(LanePath, Vec<u8>)>,
    pub datagrams_out: Vec<(LanePath, Vec<u8>)>,
}

impl Host {
    pub fn new(limits: Limits, keyring: Keyring, has_tiny_slices: bool, rng: &mut Rng) -> Self {
        let limits = Arc::new(limits);
        let worker = |index| {
            let mut worker = Worker::new(index, limits.clone(), WorkerSecret([rng.u8(..); 32]));
            if has_tiny_slices {
                worker.use_tiny_slices();
            }
            Thread::new(worker)
        };
        Self {
            lobby: Thread::new(Lobby::new(limits.clone(), keyring.clone())),
            hub: Thread::new(Hub::new(limits.clone())),
            workers: (0..limits.workers).map(worker).collect(),
            jobs: Vec::new(),
            nats: nats::Nats::default(),
            hub_pause: 0,
            limits: Limits::clone(&limits),
            keyring,
            has_tiny_slices,
            retired: Vec::new(),
            datagrams_in: Vec::new(),
            datagrams_out: Vec::new(),
        }
    }

    pub fn accept(&mut self, now: Moment, peer_source: PeerSource, socket: Socket) {
        let id = self.lobby.node.admit(now, peer_source);
        self.lobby.open(id, socket);
        self.lobby.node.check_invariants();
    }

    /// Another gateway takes every user after so many turns of NATS, and none before. The hub
    /// then pauses, so that the client is gone while its `Detached` frames are still mail.
    pub fn evict_after(&mut self, turns: usize) {
        self.nats.turns_until_eviction = Some(turns);
        self.hub_pause = 15;
    }

    /// Never true of a gateway without NATS.
    pub fn has_reached_eviction(&self) -> bool {
        self.nats.turns_until_eviction == Some(0)
    }

    pub fn threads(&self) -> usize {
        self.workers.len() + 3
    }

    pub fn turn(&mut self, thread: usize, now: Moment, rng: &mut Rng) {
        let posts = match thread {
            0 => {
                self.retired.retain_mut(|turn| turn(now, rng));
                self.hand_over(rng);
                let posts = self.lobby.turn(now, rng, |_, _, never| match never {});
                self.lobby.check_if_changed(Lobby::check_invariants);
                posts
            }
            1 if self.hub_pause > 0 && self.has_reached_eviction() => {
                self.hub_pause -= 1;
                Vec::new()
            }
            1 => {
                let posts = self.hub.turn(now, rng, Hub::admit);
                self.hub.check_if_changed(Hub::check_invariants);
                posts
            }
            2 => {
                let mut mail: Vec<_> =
                    self.jobs.extract_if(.., |_| rng.bool()).map(finish).collect();
                if self.limits.nats_timeout.is_some() {
                    mail.extend(self.nats.turn(rng).into_iter().map(LobbyMail::Cluster));
                }
                mail.into_iter().map(Post::Lobby).collect()
            }
            _ => {
                let index = thread - 3;
                let count = self.workers.len();
                let worker = &mut self.workers[index];
                let steer = |bytes: &[u8]| usize::from(*bytes.first().unwrap_or(&0)) % count;
                for (path, mut bytes) in
                    self.datagrams_in.extract_if(.., |it| steer(&it.1) == index)
                {
                    worker.node.handle_datagram(now, path, &mut bytes);
                    worker.deadline = Moment::START;
                }
                let posts = worker.turn(now, rng, Worker::admit);
                self.datagrams_out.extend(take_datagrams(&mut worker.node));
                if worker.has_changed
                    && let Some(due) = worker.node.earliest_message_deadline()
                {
                    let latest = due.max(now + self.limits.flush_interval + PACING);
                    assert!(worker.deadline <= latest, "a worker sleeps past a message's wait");
                }
                worker.check_if_changed(Worker::check_invariants);
                posts
            }
        };
        posts.into_iter().for_each(|post| self.deliver(post));
    }

    pub fn deliver(&mut self, post: Post) {
        match post {
            Post::Lobby(mail) => self.lobby.letters.push_back(Letter::Mail(mail)),
            Post::Hub(mail) => self.hub.letters.push_back(Letter::Mail(mail)),
            Post::Worker(index, mail) => self.workers[index].letters.push_back(Letter::Mail(mail)),
            Post::Job(job) => self.jobs.push(job),
            Post::Cluster(mail) => self.nats.take(mail),
        }
    }

    fn hand_over(&mut self, rng: &mut Rng) {
        let is_released =
            |attached: &Attached| attached.goal == Goal::Release && attached.sending.is_none();
        for (id, Attached { socket, .. }) in
            self.lobby.sockets.extract_if(.., |_, attached| is_released(attached) && rng.bool())
        {
            match self.lobby.node.handle_released(id) {
                Handover::Worker(index, client) => {
                    self.workers[index].letters.push_back(Letter::Socket(socket, client))
                }
                Handover::Hub(link) => self.hub.letters.push_back(Letter::Socket(socket, link)),
            }
            self.lobby.deadline = Moment::START;
        }
    }

    pub fn is_finished(&self) -> bool {
        self.retired.is_empty()
            && self.lobby.is_finished()
            && self.hub.is_finished()
            && self.workers.iter().all(Thread::is_finished)
    }

    /// A long send trickles through a small buffer for many rounds. On a link, or from a process that
    /// was replaced, it shows in no gauge.
    pub fn is_trickling(&self) -> bool {
        !self.retired.is_empty() || self.hub.sockets.values().any(|link| link.sending.is_some())
    }

    pub fn count(&mut self, counter: Counter) -> u64 {
        let workers: u64 =
            self.workers.iter_mut().map(|worker| worker.node.counters()[counter]).sum();
        workers + self.lobby.node.counters()[counter] + self.hub.node.counters()[counter]
    }
}

fn take_datagrams(worker: &mut Worker) -> Vec<(LanePath, Vec<u8>)> {
    let mut taken = Vec::new();
    worker.send_datagrams(|datagrams| {
        taken.extend(datagrams.iter().map(|(path, bytes)| (path, bytes.to_vec())));
        0
    });
    taken
}

/// A token here is the user, the client's number and its map.
fn finish(job: Job) -> LobbyMail {
    match job {
        Job::Handshake(id, _, _, message) => {
            let mut reply = [0; REPLY_BYTES];
            reply[1] = MESSAGE_BYTES as u8;
            LobbyMail::Handshaken(id, Ok((reply, session(&message, true))))
        }
        Job::Token(id, token) => {
            let [user, number, map] = token.split(' ').collect::<Vec<_>>()[..] else {
                panic!("a bad token")
            };
            let routes =
                vec![RoutePlan::from_token("chat", "chat"), RoutePlan::from_token("world", map)];
            LobbyMail::Verified(
                id,
                Ok(Identity {
                    user: user.into(),
                    routes,
                    channels: Vec::new(),
                    login_time_ms: 0,
                    data: number.into(),
                }),
            )
        }
        Job::Tls(..) => panic!("no browser is simulated"),
    }
}
