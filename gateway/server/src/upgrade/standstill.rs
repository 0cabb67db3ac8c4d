//! One of the old process's threads, from the moment it stops serving until the verdict.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError, unbounded};
use fangate_gateway_core::{Action, ConnectionId};

use super::Message;
use super::channel::Channel;
use crate::mailbox::{Letter, Mailbox};
use crate::role::Role;
use crate::runner::{REPORT_PERIOD, Runner};

pub(super) enum Order {
    Save(Arc<Mutex<Channel>>),
    Retire,
}

/// The main thread's hold on a thread that stands still. Dropping it lets the thread serve again.
pub(super) struct Standstill {
    orders: Sender<Order>,
    /// One report once it stands still, and one for its save: how many sockets it has sent.
    reports: Receiver<io::Result<usize>>,
}

impl Standstill {
    pub(super) fn begin<R: Role>(mailbox: &Mailbox<R>) -> Self {
        let ((orders, received), (reporter, reports)) = (unbounded(), unbounded());
        mailbox
            .put(Letter::Errand(Box::new(move |runner| runner.stand_still(&received, &reporter))));
        Self { orders, reports }
    }

    /// A thread that has failed shows as a missing report.
    pub(super) fn order(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    pub(super) fn report(&self, deadline: Instant) -> io::Result<usize> {
        self.reports.recv_deadline(deadline).unwrap_or(Err(io::ErrorKind::WouldBlock.into()))
    }
}

impl<R: Role> Runner<'_, R> {
    fn stand_still(
        &mut self,
        orders: &Receiver<Order>,
        reports: &Sender<io::Result<usize>>,
    ) -> io::Result<()> {
        let mut deferred = Vec::new();
        if !self.halt(orders, &mut deferred)? {
            return Ok(());
        }
        let _ = reports.send(Ok(0));
        let mut moved = Vec::new();
        loop {
            match orders.recv_timeout(REPORT_PERIOD) {
                Ok(Order::Save(channel)) => {
                    // A worker's mail is over. What the others have got since is part of their state.
                    if self.node.as_worker().is_none() {
                        self.read_mail(self.shared.now())?;
                        self.post_only(&mut deferred);
                    }
                    let _ = reports.send(self.send_snapshot(&channel, &mut moved));
                }
                Ok(Order::Retire) => break self.retire(&moved, &mut deferred),
                Err(RecvTimeoutError::Timeout) => self.report(),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.driver.proceed();
        deferred.into_iter().for_each(|action| self.act(action));
        // What peers sent meanwhile must be heard before any of them is judged silent.
        self.wait(Duration::ZERO)
    }

    /// False if the upgrade was given up before the node had settled.
    fn halt(&mut self, orders: &Receiver<Order>, deferred: &mut Vec<Action>) -> io::Result<bool> {
        while self.node.as_worker().is_some_and(|worker| !worker.settle(self.shared.now())) {
            if matches!(orders.try_recv(), Err(TryRecvError::Disconnected)) {
                return Ok(false);
            }
            self.work()?;
            self.wait(Duration::ZERO)?;
        }
        while let Some(action) = self.node.poll_action() {
            self.act(action);
        }
        self.take_events(|driver, report| driver.suspend(report))?;
        if let Some(worker) = self.node.as_worker() {
            worker.post_gathered(self.shared.now());
        }
        self.post_only(deferred);
        Ok(true)
    }

    /// Delivers the node's mail, and keeps back what it wants done to sockets.
    fn post_only(&mut self, deferred: &mut Vec<Action>) {
        while let Some(action) = self.node.poll_action() {
            match action {
                Action::Post(_) => self.act(action),
                _ => deferred.push(action),
            }
        }
    }

    fn send_snapshot(
        &self,
        channel: &Mutex<Channel>,
        moved: &mut Vec<ConnectionId>,
    ) -> io::Result<usize> {
        let inspect = |id| self.driver.inspect(id).expect("an open connection has a socket");
        let snapshot = self.node.save(&|id| inspect(id).1.to_vec());
        let sockets: Vec<_> = snapshot.connections.iter().map(|&id| inspect(id).0).collect();
        *moved = snapshot.connections;
        let mut channel = channel.lock().unwrap_or_else(PoisonError::into_inner);
        channel.send(Message::Part { node: self.number }, &snapshot.bytes, &sockets)?;
        Ok(sockets.len())
    }

    fn retire(&mut self, moved: &[ConnectionId], deferred: &mut Vec<Action>) {
        self.has_retired = true;
        self.sockets -= moved.len();
        moved.iter().for_each(|&id| self.driver.forget(id));
        let moved: HashSet<_> = moved.iter().collect();
        deferred.retain(|action| match action {
            Action::Send(id, _)
            | Action::Pause(id)
            | Action::Resume(id)
            | Action::CheckInput(id)
            | Action::ShutDown(id)
            | Action::Close(id)
            | Action::Release(id) => !moved.contains(id),
            Action::Post(_) => false,
        });
        self.close_doors();
        self.node.retire(self.shared.now());
    }
}
