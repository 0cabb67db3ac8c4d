//! Carries out commands that came through NATS or from an operator.

use std::sync::Arc;

use fangate_wire::Reason;
use fangate_wire::link::Channel;

use super::Worker;
use super::effort;
use crate::{AdminCommand, ClusterMail, Counter, DetailedReason, Moment, Post};

/// A batch, and for each order that is done how many clients it concerned. The next batch comes
/// only once every worker has finished this one.
pub(super) struct Orders(Arc<[AdminCommand]>, Vec<usize>);

impl Worker {
    pub(super) fn take_orders(&mut self, orders: Arc<[AdminCommand]>) {
        self.orders.push_back(Orders(orders, Vec::new()));
    }

    /// Like a link's commands, they stop for full queues.
    pub(super) fn run_orders(&mut self, now: Moment) {
        let Some(Orders(orders, mut counts)) = self.orders.pop_front() else { return };
        let mut effort = self.slice();
        while let Some(order) = orders.get(counts.len()) {
            if effort.is_spent() || self.queues.has_full() {
                return self.orders.push_front(Orders(orders, counts));
            }
            let count = self.obey(now, order);
            counts.push(count);
            let each =
                if matches!(order, AdminCommand::Kick(..)) { effort::SESSION_CHANGE } else { 1 };
            effort.spend(effort::MEMBERSHIP + count * each + self.channels.take_side_effort());
        }
        self.actions.post(Post::Cluster(ClusterMail::Obeyed(counts)));
    }

    /// Gives the number of clients here that it concerned.
    pub fn obey(&mut self, now: Moment, order: &AdminCommand) -> usize {
        let (recipients, frame) = match order {
            AdminCommand::Publish(channel, frame) => {
                (self.channels.audience(0, Channel::Named(channel), 1).to_vec(), frame)
            }
            AdminCommand::Send(user, frame) => {
                (Vec::from_iter(self.channels.session_of(user)), frame)
            }
            AdminCommand::Kick(user, detail) => {
                let Some(id) = self.channels.session_of(user) else { return 0 };
                self.close(now, id, &DetailedReason::new(Reason::KICKED, detail));
                return 1;
            }
        };
        if !recipients.is_empty() {
            self.tell_encoded(recipients.iter().copied(), frame.clone());
        }
        self.counters[Counter::Deliveries] += recipients.len() as u64;
        recipients.len()
    }
}
