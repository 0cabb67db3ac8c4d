//! Stands in for one of the gateway's threads, and times the node that it runs.

use std::time::Duration;

use fangate_gateway_core::{Action, ConnectionId, Moment, Node, Post};

use crate::host;

/// What a thread has spent.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Spent {
    /// The CPU time in the node's logic.
    pub(super) cpu: Duration,
    /// Sends, reads, and mail that could wake another thread. None of them is really done.
    pub(super) system_calls: u64,
}

/// What a node gave out.
#[derive(Default)]
pub(super) struct Outputs {
    pub(super) sent: Vec<(ConnectionId, Vec<u8>)>,
    pub(super) posts: Vec<Post>,
    pub(super) released: Vec<ConnectionId>,
}

pub(super) struct Thread<N: Node> {
    pub(super) node: N,
    pub(super) mail: Vec<N::Mail>,
    pub(super) received: Vec<(ConnectionId, Vec<u8>)>,
    pub(super) spent: Spent,
}

impl<N: Node> Thread<N> {
    pub(super) fn new(node: N) -> Self {
        Self { node, mail: Vec::new(), received: Vec::new(), spent: Spent::default() }
    }

    /// Passes the node its mail and bytes, and runs it until it has nothing to do at `now`.
    pub(super) fn run(&mut self, now: Moment, outputs: &mut Outputs) {
        let mut actions = Vec::new();
        let mut finished_sends = Vec::new();
        loop {
            let began = host::thread_cpu_time();
            for (id, buffer) in finished_sends.drain(..) {
                self.node.handle_sent(now, id, buffer);
            }
            for (id, bytes) in &self.received {
                self.node.handle_received(now, *id, bytes);
            }
            for mail in self.mail.drain(..) {
                self.node.handle_mail(now, mail);
            }
            let deadline = self.node.advance(now);
            actions.extend(std::iter::from_fn(|| self.node.poll_action()));
            self.spent.cpu += host::thread_cpu_time() - began;
            self.spent.system_calls += (self.received.len() + actions.len()) as u64;
            self.received.clear();
            for action in actions.drain(..) {
                match action {
                    Action::Send(id, buffer) => {
                        outputs.sent.push((id, buffer.clone()));
                        finished_sends.push((id, buffer));
                    }
                    Action::Post(post) => outputs.posts.push(*post),
                    Action::Release(id) => outputs.released.push(id),
                    // A peer that is closed has been told why, and fails the run.
                    Action::ShutDown(_) | Action::Close(_) => {}
                    // A paused link's bytes wait in the hub, as they would in its socket.
                    Action::Pause(_) | Action::Resume(_) | Action::CheckInput(_) => {}
                    // No backend here asks who is behind.
                    Action::CheckOutput(..) => {}
                }
            }
            if deadline > now && finished_sends.is_empty() {
                return;
            }
        }
    }
}
