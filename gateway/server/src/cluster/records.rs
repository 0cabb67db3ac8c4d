//! Carries out the lobby's queries about users, and passes other gateways' evictions to it.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::pending;

use async_nats::Request;
use async_nats::jetstream::kv::Store;
use fangate_cluster::escape;
use fangate_cluster::internal::is_host_and_port;
use fangate_gateway_core::{ClusterMail, ClusterNews, LastRoute, Outcome, Query, Rank};
use futures_util::StreamExt;
use futures_util::stream::poll_fn;
use tokio::sync::mpsc::UnboundedReceiver;

use super::format::{Evicted, Eviction, Record};
use super::loss::LossDetector;
use super::{Failure, Member, swap, tell_lobby};
use crate::clock::wall_time;

/// How many evictions may wait for the lobby. Further ones go unanswered, and the next write of the
/// user's record makes up for them.
const MAX_OPEN_EVICTIONS: usize = 1 << 14;

impl Member<'_> {
    pub(super) async fn run_queries(
        &self,
        users: &Store,
        loss: &LossDetector<'_>,
        queries: &mut UnboundedReceiver<ClusterMail>,
    ) -> Infallible {
        let run = async |mail| {
            let ClusterMail::Query(ticket, user, query) = mail else { return };
            let outcome = self.run_query(users, &user, query).await.unwrap_or_else(|error| {
                tracing::warn!(
                    user = &*user,
                    why = error.to_string(),
                    "a user's record is not up to date"
                );
                Outcome::Failed
            });
            if let Outcome::Written(sequence) = outcome {
                loss.note_write(escape(&user), sequence);
            }
            tell_lobby(self.shared, ClusterNews::Outcome(ticket, outcome));
        };
        poll_fn(|context| queries.poll_recv(context)).for_each_concurrent(None, &run).await;
        pending().await
    }

    async fn run_query(&self, users: &Store, user: &str, query: Query) -> Result<Outcome, Failure> {
        let name = &self.identity.link_address;
        Ok(match query {
            Query::Read => {
                let entry = users.entry(escape(user)).await?;
                let revision = entry.as_ref().map_or(0, |entry| entry.revision);
                // A record that was deleted or cannot be parsed counts as absent, and is
                // overwritten.
                let record = entry.and_then(|it| serde_json::from_slice::<Record>(&it.value).ok());
                let writer = record.as_ref().map(|record| &record.gateway[..]);
                let writer = writer.filter(|it| it != name && is_host_and_port(it)).map(Into::into);
                Outcome::Read(
                    revision,
                    record.map(|record| record.into_user_record(wall_time())),
                    writer,
                )
            }
            Query::Write(record, revision) => {
                let value = serde_json::to_vec(&Record::new(name, record, wall_time()))?;
                match swap::swap(&self.session, users, &escape(user), value, revision).await? {
                    Some(revision) => Outcome::Written(revision),
                    None => Outcome::Conflict,
                }
            }
            Query::Evict(gateway, rank) => Outcome::Evicted(self.evict(&gateway, user, rank).await),
        })
    }

    fn peer_subject(&self, gateway: &str) -> String {
        format!("{}.peer.{}", self.session.cluster, escape(gateway))
    }

    /// Asks another gateway to give up a user. A host that has lost its power gives no answer, and
    /// NATS takes minutes to notice. So a gateway without an entry is not waited for, and any other
    /// is given half of the time that a login has.
    async fn evict(&self, gateway: &str, user: &str, rank: Rank) -> Option<Vec<LastRoute>> {
        let payload = serde_json::to_vec(&Eviction { evict: user.into(), rank }).ok()?;
        let client = &self.session.client;
        let subject = self.peer_subject(gateway);
        if self.cluster.follower.is_known_to_lack(gateway) {
            let _ = client.publish_with_reply(subject, client.new_inbox(), payload.into()).await;
            return None;
        }
        let timeout = self.cluster.profile.borrow().timeout / 2;
        let request = Request::new().payload(payload.into()).timeout(Some(timeout));
        let answer = client.send_request(subject, request).await;
        serde_json::from_slice::<Evicted>(&answer.ok()?.payload).ok()?.into_routes(wall_time())
    }

    pub(super) async fn take_evictions(
        &self,
        answers: &mut UnboundedReceiver<ClusterMail>,
    ) -> Infallible {
        let mut requests = self.subscribe(self.peer_subject(&self.identity.link_address)).await;
        let open = Cell::new(0_usize);
        let ask = async {
            while let Some(request) = requests.next().await {
                if let (Ok(Eviction { evict, rank }), Some(reply), ..MAX_OPEN_EVICTIONS) =
                    (serde_json::from_slice(&request.payload), request.reply, open.get())
                {
                    open.set(open.get() + 1);
                    tell_lobby(
                        self.shared,
                        ClusterNews::Evict(evict.into(), rank, reply[..].into()),
                    );
                }
            }
        };
        let answer = async {
            while let Some(ClusterMail::Evicted(reply, routes)) = answers.recv().await {
                open.set(open.get().saturating_sub(1));
                let body = serde_json::to_vec(&Evicted::new(routes, wall_time()));
                self.reply(&reply, body.unwrap_or_default()).await;
            }
        };
        tokio::join!(ask, answer);
        pending().await
    }
}
