//! Counts the clients' sockets, here and at each worker. That keeps clients within their share of
//! the process's descriptors, and spreads them evenly.

/// How many sockets clients may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SocketBudget {
    /// For clients that are logging in, logged in or closing. Further ones get `gateway_full`.
    pub clients: usize,
    /// For refused clients, while they read their refusal. Beyond this number a socket is closed as
    /// soon as the refusal is sent.
    pub refusals: usize,
}

/// Which part of the [`SocketBudget`] a visitor's socket takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Charge {
    /// The socket counts toward `clients`.
    Client,
    /// The socket counts toward `refusals`, and its client has time to read why it is refused.
    Refusal,
    /// The socket is beyond both limits, and is closed as soon as its refusal is sent.
    Excess,
}

impl Charge {
    pub(super) fn is_within_budget(self) -> bool {
        self == Self::Client
    }
}

#[derive(Debug)]
pub(super) struct ClientSockets {
    budget: SocketBudget,
    /// The visitors' sockets that count toward `budget.clients`.
    within_budget: usize,
    /// The sockets of the clients that are refused for being beyond `budget.clients`.
    over_budget: usize,
    /// The sockets of each worker, counted from their release until the worker has closed them.
    by_worker: Vec<usize>,
}

impl ClientSockets {
    pub(super) fn new(workers: usize) -> Self {
        assert!(workers > 0, "a gateway has at least one worker");
        Self {
            budget: SocketBudget { clients: usize::MAX, refusals: usize::MAX },
            within_budget: 0,
            over_budget: 0,
            by_worker: vec![0; workers],
        }
    }

    pub(super) fn set_budget(&mut self, budget: SocketBudget) {
        self.budget = budget;
    }

    /// Counts a new visitor's socket.
    pub(super) fn charge(&mut self) -> Charge {
        if self.within_budget + self.at_workers() < self.budget.clients {
            self.within_budget += 1;
            return Charge::Client;
        }
        self.over_budget += 1;
        if self.over_budget > self.budget.refusals { Charge::Excess } else { Charge::Refusal }
    }

    /// A visitor's socket is closed, or has gone to another node.
    pub(super) fn give_back(&mut self, charge: Option<Charge>) {
        match charge {
            Some(Charge::Client) => self.within_budget -= 1,
            Some(Charge::Refusal | Charge::Excess) => self.over_budget -= 1,
            None => {}
        }
    }

    pub(super) fn least_loaded_worker(&self) -> usize {
        let workers = 0..self.by_worker.len();
        workers.min_by_key(|&worker| self.by_worker[worker]).expect("there is a worker")
    }

    pub(super) fn add_to_worker(&mut self, worker: usize) {
        self.by_worker[worker] += 1;
    }

    pub(super) fn remove_from_worker(&mut self, worker: usize) {
        assert!(self.by_worker[worker] > 0, "a worker closes only sockets that it was given");
        self.by_worker[worker] -= 1;
    }

    pub(super) fn at_workers(&self) -> usize {
        self.by_worker.iter().sum()
    }

    /// `charges` are those of all visitors.
    pub(super) fn check_invariants(&self, charges: impl Iterator<Item = Charge>) {
        let mut within_budget = 0;
        let mut over_budget = 0;
        for charge in charges {
            if charge.is_within_budget() {
                within_budget += 1;
            } else {
                over_budget += 1;
            }
        }
        assert_eq!(self.within_budget, within_budget, "sockets within the budget are miscounted");
        assert_eq!(self.over_budget, over_budget, "sockets over the budget are miscounted");
    }
}
