//! What every node takes in and gives out.

use std::collections::VecDeque;
use std::time::Duration;

use crate::{ClusterMail, ConnectionId, Counters, HubMail, Job, LobbyMail, Moment, WorkerMail};

/// Something that the thread which runs a node must do, in order.
#[derive(Debug)]
pub enum Action {
    /// Send all of these bytes, then call [`Node::handle_sent`].
    Send(ConnectionId, Vec<u8>),
    /// Stop reading.
    Pause(ConnectionId),
    /// Read again.
    Resume(ConnectionId),
    /// Call [`Node::handle_input_waiting`] if the socket has bytes that are not read yet.
    CheckInput(ConnectionId),
    /// Call [`Node::handle_output_checked`] if it is a TCP socket. The number is the total of the
    /// connection's sends up to this action, to be passed back.
    CheckOutput(ConnectionId, u64),
    /// End the outgoing stream.
    ShutDown(ConnectionId),
    /// Close, then call [`Node::handle_closed`].
    Close(ConnectionId),
    /// Stop reading, then call [`Lobby::handle_released`](crate::Lobby::handle_released).
    Release(ConnectionId),
    /// Deliver mail. What one node posts before it causes another to post must arrive first.
    Post(Box<Post>),
}

/// What an [`Action::CheckOutput`] found.
#[derive(Debug, Clone, Copy)]
pub struct OutputCheck {
    /// The number in the action.
    pub sent_bytes: u64,
    /// What the driver and the kernel still hold, since the peer has not acknowledged it.
    pub unacknowledged_bytes: usize,
    /// The round-trip time that the kernel has measured.
    pub round_trip: Duration,
}

/// Mail and its recipient.
#[derive(Debug)]
pub enum Post {
    /// For the lobby.
    Lobby(LobbyMail),
    /// For the hub.
    Hub(HubMail),
    /// For the worker with this index.
    Worker(usize, WorkerMail),
    /// For the login pool, which answers the lobby.
    Job(Job),
    /// For the thread that talks to NATS. There is none unless `nats_timeout` is set.
    Cluster(ClusterMail),
}

/// A state machine that one thread runs: feed it inputs, call [`advance`](Self::advance), carry out
/// its actions, and wait.
pub trait Node {
    /// The type of the mail that other nodes send to this one.
    type Mail;

    /// Mail arrived.
    fn handle_mail(&mut self, now: Moment, mail: Self::Mail);

    /// Bytes arrived.
    fn handle_received(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]);

    /// An [`Action::CheckInput`] found bytes.
    fn handle_input_waiting(&mut self, now: Moment, id: ConnectionId);

    /// An [`Action::CheckOutput`] is done.
    fn handle_output_checked(&mut self, _now: Moment, _id: ConnectionId, _check: OutputCheck) {
        unreachable!("this node checks no output")
    }

    /// The thread did not run for this long before `now`, as when the process was stopped. Peers
    /// must not time out because of that, so every deadline moves by as much and every rate limit
    /// is credited. Call this before any input with a later time.
    fn handle_absence(&mut self, now: Moment, absence: Duration);

    /// An [`Action::Send`] is done.
    fn handle_sent(&mut self, now: Moment, id: ConnectionId, buffer: Vec<u8>);

    /// Nothing more will arrive.
    fn handle_ended(&mut self, now: Moment, id: ConnectionId);

    /// An [`Action::Close`] is done.
    fn handle_closed(&mut self, id: ConnectionId);

    /// Does a bounded amount of pending work, and says when to call again at the latest.
    fn advance(&mut self, now: Moment) -> Moment;

    /// The next thing to do.
    fn poll_action(&mut self) -> Option<Action>;

    /// The node's counters, with the gauges brought up to date.
    fn counters(&mut self) -> &Counters;

    /// Whether the node was stopped and has nothing left to do.
    fn is_finished(&self) -> bool;
}

/// A node's outputs.
#[derive(Debug, Default)]
pub(crate) struct Actions(VecDeque<Action>);

impl Actions {
    pub(crate) fn push(&mut self, action: Action) {
        self.0.push_back(action);
    }

    pub(crate) fn post(&mut self, post: Post) {
        self.push(Action::Post(Box::new(post)));
    }

    pub(crate) fn post_to_workers(&mut self, workers: usize, mail: impl Fn() -> WorkerMail) {
        for worker in 0..workers {
            self.post(Post::Worker(worker, mail()));
        }
    }

    pub(crate) fn pop(&mut self) -> Option<Action> {
        self.0.pop_front()
    }
}
