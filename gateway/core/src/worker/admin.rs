//! Carries out admin commands, which come through NATS or from an operator, and not over a link.

use std::collections::VecDeque;
use std::sync::Arc;

use fangate_wire::Reason;
use fangate_wire::link::Channel;

use super::Worker;
use super::channels::NO_LINK;
use super::effort;
use crate::{AdminCommand, ClusterMail, Counter, DetailedReason, Moment, Post};

/// Commands that came together, and how far this worker has got with them.
struct AdminRun {
    commands: Arc<[AdminCommand]>,
    /// For each command that is done, how many sessions it concerned.
    counts: Vec<usize>,
}

/// The commands from NATS. The next run comes only once every worker has finished this one.
#[derive(Default)]
pub(super) struct AdminCommands {
    runs: VecDeque<AdminRun>,
    went_first: bool,
}

impl AdminCommands {
    pub(super) fn push(&mut self, commands: Arc<[AdminCommand]>) {
        self.runs.push_back(AdminRun { commands, counts: Vec::new() });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Whether they run before the links' commands in this turn. Whichever goes first can fill the
    /// queues, so the answer alternates.
    pub(super) fn take_turn_to_go_first(&mut self) -> bool {
        self.went_first = !self.went_first;
        self.went_first
    }
}

impl Worker {
    /// Like a link's commands, they stop for full queues.
    pub(super) fn run_admin_commands(&mut self, now: Moment) {
        let Some(mut run) = self.admin_commands.runs.pop_front() else { return };
        let mut effort = self.effort();
        while let Some(command) = run.commands.get(run.counts.len()) {
            if effort.is_spent() || self.outbox.has_full_queue() {
                return self.admin_commands.runs.push_front(run);
            }
            let count = self.obey(now, command);
            run.counts.push(count);
            let cost = match command {
                AdminCommand::Publish(..) | AdminCommand::Send(..) => count,
                AdminCommand::Kick(..) => count * effort::SESSION_CHANGE,
            };
            effort.spend(effort::MEMBERSHIP + cost + self.channels.take_side_effort());
        }
        self.actions.post(Post::Cluster(ClusterMail::Obeyed(run.counts)));
    }

    /// Gives the number of clients here that it concerned.
    pub fn obey(&mut self, now: Moment, command: &AdminCommand) -> usize {
        let (recipients, frame) = match command {
            AdminCommand::Publish(channel, frame) => {
                (self.channels.audience(NO_LINK, Channel::Named(channel), 1).to_vec(), frame)
            }
            AdminCommand::Send(user, frame) => {
                (Vec::from_iter(self.channels.session_of(user)), frame)
            }
            AdminCommand::Kick(user, detail) => {
                let Some(session) = self.channels.session_of(user) else { return 0 };
                self.close(now, session, &DetailedReason::new(Reason::KICKED, detail));
                return 1;
            }
        };
        let count = recipients.len();
        if count > 0 {
            self.outbox.queue_encoded(recipients, frame.clone());
        }
        self.counters[Counter::Deliveries] += count as u64;
        count
    }
}
