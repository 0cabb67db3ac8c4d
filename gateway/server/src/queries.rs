//! The answers to `fangate ctl`, gathered from the nodes' threads.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fangate_gateway_core::{ChannelName, Counter, Order};
use fangate_service::Monitored;
use serde_json::{Value, json};

use crate::Gateway;
use crate::cluster::Cluster;
use crate::mailbox::PostOffice;

/// How long channels are watched to find the busiest.
const WATCH_TIME: Duration = Duration::from_secs(1);

pub(crate) fn status(gateway: &Gateway) -> Result<Value> {
    let backends = gateway.shared.post_office.hub.ask(|hub| hub.node.backends()).get()?;
    let backends = backends
        .iter()
        .map(|(name, queue_bytes)| json!({ "name": &**name, "queue_bytes": queue_bytes }));
    let mut status = serde_json::to_value(gateway.ready())?;
    status["state"] = gateway.shared.board.obstacle().unwrap_or("ready").into();
    status["uptime_s"] = gateway.shared.uptime().as_secs().into();
    status["nats"] = gateway.cluster().map(Cluster::health).into();
    status["backends"] = backends.collect();
    for (name, counter) in [
        ("clients", Counter::Clients),
        ("handshakes", Counter::Handshakes),
        ("memberships", Counter::Memberships),
        ("client_queue_bytes", Counter::ClientQueueBytes),
        ("backend_messages", Counter::BackendMessages),
        ("deliveries", Counter::Deliveries),
    ] {
        status[name] = gateway.counter(counter).into();
    }
    Ok(status)
}

pub(crate) fn clients(
    post_office: &PostOffice,
    limit: usize,
    user: Option<String>,
) -> Result<Value> {
    let shares = post_office.ask_workers(move |worker| match &user {
        Some(user) => worker.node.client_of(user).into_iter().collect(),
        None => worker.node.slowest_clients(limit),
    })?;
    let mut clients = shares.concat();
    clients.sort_by(|a, b| (b.backlog_bytes, &a.user).cmp(&(a.backlog_bytes, &b.user)));
    clients.truncate(limit);
    Ok(serde_json::to_value(clients)?)
}

#[derive(Default)]
struct Traffic {
    members: usize,
    messages: u64,
    deliveries: u64,
}

pub(crate) fn channels(post_office: &PostOffice, limit: usize) -> Result<Value> {
    let start = Instant::now();
    post_office.ask_workers(|worker| worker.node.reset_channel_counts())?;
    std::thread::sleep(WATCH_TIME);
    let shares = post_office.ask_workers(|worker| worker.node.channel_reports())?;
    let seconds = start.elapsed().as_secs_f64();
    let mut channels = HashMap::<_, Traffic>::new();
    for share in shares.into_iter().flatten() {
        let traffic = channels.entry(share.name).or_default();
        traffic.members += share.members;
        traffic.messages = traffic.messages.max(share.messages);
        traffic.deliveries += share.messages * share.members as u64;
    }
    let mut channels: Vec<_> = channels.iter().collect();
    channels.sort_by_key(|&(name, traffic)| (Reverse((traffic.deliveries, traffic.members)), name));
    let rows = channels.into_iter().take(limit).map(|(name, traffic)| {
        let (channel, backend) = match name {
            ChannelName::Named(name) => (name.to_string(), None),
            ChannelName::Private(backend, number) => (number.to_string(), Some(&**backend)),
        };
        json!({
            "channel": channel,
            "backend": backend,
            "members": traffic.members,
            "messages_per_s": (traffic.messages as f64 / seconds).ceil() as u64,
            "deliveries_per_s": (traffic.deliveries as f64 / seconds).ceil() as u64,
        })
    });
    Ok(rows.collect())
}

pub(crate) fn kick(post_office: &PostOffice, user: String, detail: String) -> Result<Value> {
    let count = obey(post_office, Order::Kick(user.clone(), detail))?;
    ensure!(count > 0, "{user:?} is not logged in here");
    tracing::info!(?user, "kicked by an operator");
    Ok(json!({ "kicked": user }))
}

pub(crate) fn publish(
    post_office: &PostOffice,
    channel: String,
    kind: u32,
    payload: &[u8],
) -> Result<Value> {
    let count = obey(post_office, Order::Publish(channel, Order::frame(kind, payload)))?;
    Ok(json!({ "deliveries": count }))
}

/// Gives the number of clients that it concerned.
fn obey(post_office: &PostOffice, order: Order) -> Result<usize> {
    let order = Arc::new(order);
    let shares =
        post_office.ask_workers(move |worker| worker.node.obey(worker.shared.now(), &order))?;
    Ok(shares.iter().sum())
}
