//! The gateway as a member of a cluster: one thread that talks to NATS for the nodes.
//!
//! No client waits on this thread for longer than `nats_timeout`, and no game traffic passes here.

mod announce;
mod bans;
mod buckets;
mod commands;
mod events;
mod format;
pub(crate) mod handle;
mod loss;
mod presence;
mod profile;
mod records;
mod swap;
mod values;

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use async_nats::jetstream::kv::Store;
use fangate_cluster::internal::{Caller, Session, keep_connected};
use fangate_cluster::{Gateway, escape};
use fangate_gateway_core::{ClusterMail, ClusterNews, Counter, LobbyMail, Post};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use self::handle::{Cluster, Health, Inboxes, Stage};
pub(crate) use self::profile::Profile;
use crate::runner::Shared;

const RETRY_PERIOD: Duration = Duration::from_millis(250);
/// How long a gateway that stops may take to publish its last events and remove its entry.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);
/// A record outlasts `route_memory` by this much, and is written again at least this often.
const REFRESH_PERIOD: Duration = Duration::from_secs(120);

type Failure = async_nats::Error;

impl Cluster {
    /// The thread's body. `identity` has the addresses, which last as long as the process.
    pub(crate) fn run(&self, shared: &Shared, identity: &Gateway, mut inboxes: Inboxes) {
        let name = format!("fangate-gateway {}", identity.link_address);
        // The gateways do not use `_INBOX`, so that those who may read that subject do not see
        // users' records.
        let caller = Caller { name: &name, inbox: "_GATEWAY" };
        let serve = async |session| {
            let member =
                Member { cluster: self, shared, identity, session, gateways: Cell::new(None) };
            member.serve(&mut inboxes).await
        };
        let give_up = async || _ = self.reach(Stage::Drained).await;
        keep_connected(self.nats.subscribe(), caller, serve, give_up, |why| {
            self.note_outage(shared, why)
        });
    }

    /// Records why NATS cannot be used. `why` is `None` between two sessions after a reload. That
    /// gap is not an outage, since logins can wait it out.
    fn note_outage(&self, shared: &Shared, why: Option<&str>) {
        let Some(why) = why else { return };
        let before = self.health.send_replace(Health::Down(why.into()));
        if before != Health::Down(why.into()) {
            tracing::warn!(why, "NATS cannot be used; play and logins go on without it");
        }
        if !matches!(before, Health::Down(_)) {
            tell_lobby(shared, ClusterNews::Down);
            self.metrics.count(|counters| {
                counters[Counter::NatsDown] = 1;
                counters[Counter::NatsOutages] += u64::from(before == Health::Up);
            });
        }
    }
}

fn tell_lobby(shared: &Shared, news: ClusterNews) {
    shared.mailboxes.deliver(Post::Lobby(LobbyMail::Cluster(news)));
}

/// The gateway's state during one connection to NATS.
struct Member<'a> {
    cluster: &'a Cluster,
    shared: &'a Shared,
    identity: &'a Gateway,
    session: Session,
    /// The bucket of gateways, once this gateway's entry has been written to it.
    gateways: Cell<Option<Store>>,
}

impl Member<'_> {
    /// Serves the cluster, and returns only when the gateway has drained or retired.
    async fn serve(&self, inboxes: &mut Inboxes) {
        if self.cluster.reach(Stage::Open).await > Stage::Open {
            return;
        }
        let Inboxes { queries, answers, events, workers, values } = inboxes;
        // The branches are polled in this order, so that the gateway subscribes before anything
        // that it writes can cause a request.
        let stage = tokio::select! {
            biased;
            stage = self.cluster.reach(Stage::Drained) => stage,
            never = self.take_commands(workers) => match never {},
            never = self.take_evictions(answers) => match never {},
            never = self.publish_events(events) => match never {},
            never = self.share_bans() => match never {},
            never = self.share_values(values) => match never {},
            never = self.answer_presence() => match never {},
            never = self.keep_buckets(queries) => match never {},
            never = self.cluster.follower.follow(&self.session) => match never {},
        };
        let goodbye = async {
            while let Ok(event) = events.try_recv() {
                self.publish_event(event).await;
            }
            if let (Some(gateways), Stage::Drained) = (self.gateways.take(), stage) {
                let _ = gateways.delete(escape(&self.identity.link_address)).await;
            }
            self.session.client.flush().await
        };
        let _ = timeout(SHUTDOWN_TIMEOUT, goodbye).await;
    }

    /// Subjects go on working while JetStream does not, so its failures do not end the session.
    async fn keep_buckets(&self, queries: &mut mpsc::UnboundedReceiver<ClusterMail>) -> Infallible {
        loop {
            let Err(error) = self.use_buckets(queries).await;
            self.cluster.note_outage(self.shared, Some(&format!("JetStream failed: {error}")));
            sleep(RETRY_PERIOD).await;
        }
    }

    async fn use_buckets(
        &self,
        queries: &mut mpsc::UnboundedReceiver<ClusterMail>,
    ) -> Result<Infallible, Failure> {
        let profile = self.cluster.profile.borrow().clone();
        let (users, gateways) = buckets::open(&self.session, &profile).await?;
        let mut announcer = announce::Announcer::new(self, gateways.clone());
        // The first announcement proves that this gateway may write, before NATS is reported as up.
        announcer.announce().await?;

        // Another gateway or an operator may have made the bucket, with another maximum age.
        let life = Some(users.stream.cached_info().config.max_age).filter(|life| !life.is_zero());
        let refresh = life.map_or(REFRESH_PERIOD, |life| (life / 3).min(REFRESH_PERIOD));
        while queries.try_recv().is_ok() {}
        tell_lobby(self.shared, ClusterNews::Up(refresh));
        self.cluster.health.send_replace(Health::Up);
        self.cluster.metrics.count(|counters| counters[Counter::NatsDown] = 0);
        tracing::info!(name = self.identity.link_address, "announced in NATS");
        let loss = loss::LossDetector::new(&users, refresh);
        tokio::select! {
            failure = announcer.keep_announcing() => failure,
            failure = loss.watch() => failure,
            never = buckets::replicate(&self.session, &profile, [&users, &gateways]) => match never {},
            never = self.run_queries(&users, &loss, queries) => match never {},
        }
    }

    /// Subscribing fails only if the connection has failed. That ends the session, so this then
    /// waits to be dropped.
    async fn subscribe(&self, subject: String) -> async_nats::Subscriber {
        match self.session.client.subscribe(subject).await {
            Ok(subscriber) => subscriber,
            Err(_) => std::future::pending().await,
        }
    }

    /// Only an inbox is answered. Otherwise a sender could use the gateway's permissions to write
    /// to a bucket or a command's subject.
    async fn reply(&self, subject: &str, body: Vec<u8>) {
        if subject.starts_with('_') {
            let _ = self.session.client.publish(subject.to_owned(), body.into()).await;
        }
    }
}
