//! The queues and the shared state through which the other threads reach the NATS thread.

use std::sync::Arc;

use fangate_cluster::Nats;
use fangate_cluster::internal::Follower;
use fangate_gateway_core::{AdminEffect, ClusterMail, Counter};
use fangate_wire::last_values::Change;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::profile::Profile;
use crate::metrics::Metrics;

/// Events that may wait for NATS.
const MAX_EVENTS: usize = 1 << 16;
/// Changes to last values from `fangate ctl` that may wait for NATS.
const MAX_UNSHARED_VALUES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Stage {
    /// The gateway connects to NATS but publishes nothing, since an earlier process may still be
    /// serving.
    Prepared,
    Open,
    Drained,
    /// A successor has taken over under the same name, so the gateway's entry stays in NATS.
    Retired,
}

/// Whether NATS can be used.
#[derive(PartialEq)]
pub(super) enum Health {
    /// The first attempt since the start has not ended yet.
    Connecting,
    Up,
    /// Holds the cause, for the operator.
    Down(String),
}

/// The other threads' handle on the NATS thread.
pub(crate) struct Cluster {
    /// This queue needs no limit, because the lobby bounds the queries that it has under way.
    queries: mpsc::UnboundedSender<ClusterMail>,
    answers: mpsc::UnboundedSender<ClusterMail>,
    events: mpsc::Sender<ClusterMail>,
    effects: mpsc::UnboundedSender<Vec<AdminEffect>>,
    values: mpsc::Sender<Arc<Change>>,
    stage: watch::Sender<Stage>,
    pub(super) nats: watch::Sender<Nats>,
    pub(super) profile: watch::Sender<Profile>,
    pub(super) health: watch::Sender<Health>,
    pub(super) follower: Follower,
    pub(super) metrics: Arc<Metrics>,
}

/// The NATS thread's ends of the queues. They outlast each connection to NATS.
pub(crate) struct Inboxes {
    pub(super) queries: mpsc::UnboundedReceiver<ClusterMail>,
    pub(super) answers: mpsc::UnboundedReceiver<ClusterMail>,
    pub(super) events: mpsc::Receiver<ClusterMail>,
    pub(super) workers: WorkerAnswers,
    pub(super) values: mpsc::Receiver<Arc<Change>>,
}

impl Cluster {
    pub(crate) fn new(profile: Profile, metrics: Arc<Metrics>) -> (Self, Inboxes) {
        let (queries, query_inbox) = mpsc::unbounded_channel();
        let (answers, answer_inbox) = mpsc::unbounded_channel();
        let (events, event_inbox) = mpsc::channel(MAX_EVENTS);
        let (effects, effect_inbox) = mpsc::unbounded_channel();
        let (values, value_inbox) = mpsc::channel(MAX_UNSHARED_VALUES);
        let workers = WorkerAnswers::new(effect_inbox);
        metrics.count(|counters| counters[Counter::NatsDown] = 1);
        let cluster = Self {
            queries,
            answers,
            events,
            effects,
            values,
            stage: watch::Sender::new(Stage::Prepared),
            nats: watch::Sender::new(profile.nats.clone()),
            profile: watch::Sender::new(profile),
            health: watch::Sender::new(Health::Connecting),
            follower: Follower::default(),
            metrics,
        };
        (
            cluster,
            Inboxes {
                queries: query_inbox,
                answers: answer_inbox,
                events: event_inbox,
                workers,
                values: value_inbox,
            },
        )
    }

    /// Queues mail for the NATS thread. If that thread has ended, the mail is dropped.
    pub(crate) fn deliver(&self, mail: ClusterMail) {
        match mail {
            ClusterMail::Query(..) => drop(self.queries.send(mail)),
            ClusterMail::Evicted(..) => drop(self.answers.send(mail)),
            ClusterMail::LoggedIn(..) | ClusterMail::LoggedOut(..) => {
                if self.events.try_send(mail).is_err() {
                    self.metrics.count(|counters| counters[Counter::DroppedEvents] += 1);
                }
            }
            ClusterMail::AdminEffects(effects) => drop(self.effects.send(effects)),
            ClusterMail::Stop => self.enter(Stage::Drained),
        }
    }

    /// Tells the other gateways of an operator's change to a last value. The queue fills only while
    /// NATS is down, and all such values are sent again when it is back.
    pub(crate) fn share_value(&self, change: Arc<Change>) {
        let _ = self.values.try_send(change);
    }

    pub(crate) fn open(&self) {
        self.enter(Stage::Open);
    }

    pub(crate) fn retire(&self) {
        self.enter(Stage::Retired);
    }

    fn enter(&self, stage: Stage) {
        self.stage.send_if_modified(|current| {
            let is_later = stage > *current;
            if is_later {
                *current = stage;
            }
            is_later
        });
    }

    pub(super) async fn reach(&self, stage: Stage) -> Stage {
        self.stage.subscribe().wait_for(|now| *now >= stage).await.map_or(stage, |now| *now)
    }

    pub(crate) fn reload(&self, profile: Profile) {
        let wanted = profile.nats.clone();
        self.nats.send_if_modified(|nats| std::mem::replace(nats, wanted) != *nats);
        self.profile.send_replace(profile);
    }

    /// Returns `up`, or says why NATS cannot be used.
    pub(crate) fn health(&self) -> String {
        match &*self.health.borrow() {
            Health::Up => "up".into(),
            Health::Connecting => "NATS has not answered yet".into(),
            Health::Down(why) => why.clone(),
        }
    }

    pub(crate) fn describe(&self) -> Value {
        json!({ "nats": self.health(), "gateways": self.follower.gateways() })
    }
}

/// The workers' answers to a batch of admin commands, and how many are still to come. This outlives
/// a connection to NATS, since a batch may still be running when that connection ends.
pub(super) struct WorkerAnswers {
    effects: mpsc::UnboundedReceiver<Vec<AdminEffect>>,
    pub(super) awaited: usize,
}

impl WorkerAnswers {
    fn new(effects: mpsc::UnboundedReceiver<Vec<AdminEffect>>) -> Self {
        Self { effects, awaited: 0 }
    }

    /// Waits until every worker has answered the current batch, and adds up what each of its
    /// commands did.
    pub(super) async fn finish(&mut self, totals: &mut [AdminEffect]) {
        while self.awaited > 0
            && let Some(effects) = self.effects.recv().await
        {
            self.awaited -= 1;
            for (total, effect) in totals.iter_mut().zip(effects) {
                *total = total.merge(effect);
            }
        }
    }
}
