//! Publishes logins and logouts.

use std::convert::Infallible;

use fangate_cluster::escape;
use fangate_gateway_core::{ClusterMail, Counter};
use serde_json::json;
use tokio::sync::mpsc::Receiver;

use super::Member;

impl Member<'_> {
    pub(super) async fn publish_events(&self, events: &mut Receiver<ClusterMail>) -> Infallible {
        while let Some(event) = events.recv().await {
            self.publish_event(event).await;
        }
        std::future::pending().await
    }

    pub(super) async fn publish_event(&self, event: ClusterMail) {
        let (kind, user, rank, reason) = match event {
            ClusterMail::LoggedIn(user, rank) => ("login", user, rank, None),
            ClusterMail::LoggedOut(user, rank, reason) => ("logout", user, rank, Some(reason)),
            _ => return,
        };
        let mut body = json!({
            "user": *user,
            "gateway": self.identity.link_address,
            "address": rank.address,
            "login_time_ms": rank.login_time_ms,
        });
        if let Some(reason) = reason {
            body["reason"] = reason.name().into();
            body["code"] = reason.code().into();
        }
        let subject = format!("{}.event.{kind}.{}", self.session.cluster, escape(&user));
        if self.session.client.publish(subject, body.to_string().into()).await.is_err() {
            self.shared.metrics.count(|counters| counters[Counter::DroppedEvents] += 1);
        }
    }
}
