//! Carries out admin commands, which come through NATS or from an operator, and not over a link.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use fangate_wire::Reason;
use fangate_wire::last_values::{Applied, Change, KeepError};
use fangate_wire::link::Channel;

use super::Worker;
use super::channels::NO_LINK;
use super::effort;
use super::ids::SessionId;
use crate::{AdminCommand, AdminEffect, ClusterMail, Counter, DetailedReason, Moment, Post};

/// Commands that came together, and how far this worker has got with them.
struct AdminRun {
    commands: Arc<[AdminCommand]>,
    /// One for each command that is done.
    effects: Vec<AdminEffect>,
}

/// The commands from NATS. The next run comes only once every worker has finished this one.
#[derive(Default)]
pub(super) struct AdminCommands {
    runs: VecDeque<AdminRun>,
    went_first: bool,
}

impl AdminCommands {
    pub(super) fn push(&mut self, commands: Arc<[AdminCommand]>) {
        self.runs.push_back(AdminRun { commands, effects: Vec::new() });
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
        while let Some(command) = run.commands.get(run.effects.len()) {
            if effort.is_spent() || self.outbox.has_full_queue() {
                self.admin_commands.runs.push_front(run);
                return;
            }
            let effect = self.run_admin_command(now, command);
            run.effects.push(effect);
            let cost = match command {
                AdminCommand::Publish(..) | AdminCommand::Send(..) => effect.clients,
                AdminCommand::Kick(..) => effect.clients * effort::SESSION_CHANGE,
                AdminCommand::ChangeValue(_) => effect.clients + effort::VALUE_CHANGE,
            };
            effort.spend(effort::MEMBERSHIP + cost + self.channels.take_side_effort());
        }
        self.actions.post(Post::Cluster(ClusterMail::AdminEffects(run.effects)));
    }

    /// Carries out one command at once.
    pub fn run_admin_command(&mut self, now: Moment, command: &AdminCommand) -> AdminEffect {
        let clients = match command {
            AdminCommand::Publish(channel, frame) => self.publish_frame(channel, frame),
            AdminCommand::Send(user, frame) => {
                self.send_frame(Vec::from_iter(self.channels.session_of(user)), frame)
            }
            AdminCommand::Kick(user, detail) => {
                let session = self.channels.session_of(user);
                if let Some(session) = session {
                    self.close(now, session, &DetailedReason::new(Reason::KICKED, detail));
                }
                usize::from(session.is_some())
            }
            AdminCommand::ChangeValue(change) => match self.obey_value_change(now, change) {
                Ok(clients) => clients,
                Err(error) => return AdminEffect { clients: 0, refusal: Some(error) },
            },
        };
        AdminEffect { clients, refusal: None }
    }

    fn obey_value_change(&mut self, now: Moment, change: &Arc<Change>) -> Result<usize, KeepError> {
        let applied = self.apply_value_change(now, change)?;
        let fields = change.fields();
        let Some(message) = fields.message.filter(|_| applied == Applied::NewValue) else {
            return Ok(0);
        };
        Ok(self.publish_frame(fields.channel, &AdminCommand::frame(message.kind, message.payload)))
    }

    fn publish_frame(&mut self, channel: &str, frame: &Bytes) -> usize {
        let members = self.channels.audience(NO_LINK, Channel::Named(channel), 1).to_vec();
        self.send_frame(members, frame)
    }

    fn send_frame(&mut self, recipients: Vec<SessionId>, frame: &Bytes) -> usize {
        let count = recipients.len();
        if count > 0 {
            self.outbox.queue_encoded(recipients, frame.clone());
        }
        self.counters[Counter::Deliveries] += count as u64;
        count
    }
}
