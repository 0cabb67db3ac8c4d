//! Keeps the gateway's own entry up to date.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_nats::jetstream::kv::Store;
use fangate_cluster::internal::{ANNOUNCE_PERIOD, ENTRY_LIFE};
use fangate_cluster::{Gateway, State, escape};
use fangate_gateway_core::Counter;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::{Failure, Member};

/// How soon a change of state or of backends is announced.
const POLL_PERIOD: Duration = Duration::from_millis(100);

pub(super) struct Announcer<'a> {
    member: &'a Member<'a>,
    bucket: Store,
    entry: Gateway,
    /// How long each worker had been busy at `load_measured_at`.
    busy_times: Vec<Duration>,
    load_measured_at: Instant,
}

impl<'a> Announcer<'a> {
    pub(super) fn new(member: &'a Member<'a>, bucket: Store) -> Self {
        let load_measured_at = Instant::now();
        let busy_times = member.shared.metrics.worker_busy_times();
        Self { member, bucket, entry: member.identity.clone(), busy_times, load_measured_at }
    }

    pub(super) async fn keep_announcing(&mut self) -> Result<Infallible, Failure> {
        let metrics = &self.member.shared.metrics;
        let mut quiet_until = Instant::now() + ENTRY_LIFE;
        let outline = || -> (State, u64) { (metrics.state(), metrics.sum(Counter::Links)) };
        loop {
            let due = Instant::now() + ANNOUNCE_PERIOD;
            let announced = (self.entry.state, self.entry.backends.len() as u64);
            loop {
                sleep(POLL_PERIOD).await;
                if Instant::now() >= due || outline() != announced {
                    break;
                }
            }
            let listed = self.member.cluster.follower.gateways();
            metrics.count(|counters| counters[Counter::ClusterGateways] = listed.len() as u64);
            if let Some(Gateway { host, pid, .. }) =
                listed.iter().find(|it| self.has_same_address(it))
                && Instant::now() >= quiet_until
            {
                quiet_until = Instant::now() + Duration::from_secs(60);
                tracing::error!(host, pid, "another gateway has this one's `backend_advertise`");
            }
            self.announce().await?;
        }
    }

    fn has_same_address(&self, other: &Gateway) -> bool {
        let Gateway { link_address, host, pid, .. } = &self.entry;
        other.link_address == *link_address && (&other.host, other.pid) != (host, *pid)
    }

    pub(super) async fn announce(&mut self) -> Result<(), Failure> {
        let Member { cluster, shared, session, .. } = self.member;
        let (sender, backends) = oneshot::channel();
        shared.mailboxes.hub.ask(|hub| sender.send(hub.node.backends()).is_ok());
        // The hub is paused during an upgrade, so the wait for its answer has a limit.
        if let Ok(Ok(backends)) = timeout(ANNOUNCE_PERIOD / 2, backends).await {
            self.entry.backends = backends.iter().map(|(name, _)| name.to_string()).collect();
        }
        let profile = cluster.profile.borrow().clone();
        self.entry.public_key = profile.public_key;
        self.entry.max_clients = profile.max_clients as u64;
        self.entry.state = shared.metrics.state();
        self.entry.clients = shared.metrics.sum(Counter::Clients);
        self.measure_load();
        let overflows = session.overflows.swap(0, Ordering::Relaxed);
        shared.metrics.count(|counters| counters[Counter::DroppedNatsCommands] += overflows);

        self.member.gateways.set(Some(self.bucket.clone()));
        let value = serde_json::to_vec(&self.entry)?;
        self.bucket.put(escape(&self.entry.link_address), value.into()).await?;
        Ok(())
    }

    fn measure_load(&mut self) {
        let elapsed = self.load_measured_at.elapsed();
        if elapsed >= ANNOUNCE_PERIOD {
            let now = self.member.shared.metrics.worker_busy_times();
            let spent =
                now.iter().zip(&self.busy_times).map(|(now, then)| now.saturating_sub(*then));
            let share = spent.max().unwrap_or_default().div_duration_f32(elapsed).min(1.0);
            self.entry.cpu = (share * 100.0).round() / 100.0;
            self.load_measured_at = Instant::now();
            self.busy_times = now;
        }
    }
}
