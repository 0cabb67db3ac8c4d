//! The answers to `fangate ctl`, gathered from the nodes' threads.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fangate_gateway_core::{
    AdminCommand, AdminEffect, ChannelName, ChannelSurvey, ClientReport, Counter, MemberSurvey,
};
use fangate_gateway_io::TcpInfo;
use fangate_service::Monitored;
use fangate_wire::link::Message;
use serde_json::{Value, json};

use crate::cluster::handle::Cluster;
use crate::mailbox::Mailboxes;
use crate::members::{self, MAX_PAGE_MEMBERS};
use crate::{Gateway, value_changes};

/// How long channels are watched to find the busiest.
const WATCH_TIME: Duration = Duration::from_secs(1);
/// How many more channels than were asked for each worker puts forward, since the busiest over all
/// workers need not be the busiest of any.
const SPARE_CANDIDATES: usize = 1000;
/// How many channels a worker looks up in one turn.
const LOOKUPS_PER_TURN: usize = 4096;

pub(crate) fn status(gateway: &Gateway) -> Result<Value> {
    let backends = gateway.shared.mailboxes.hub.ask(|hub| hub.node.backends()).get()?;
    let backends = backends
        .iter()
        .map(|(name, queue_bytes)| json!({ "name": &**name, "queue_bytes": queue_bytes }));
    let mut status = serde_json::to_value(gateway.ready())?;
    status["state"] = gateway.shared.metrics.obstacle().unwrap_or("ready").into();
    status["uptime_s"] = gateway.shared.uptime().as_secs().into();
    status["nats"] = gateway.cluster().map(Cluster::health).into();
    status["jwks"] = gateway.provider_health().into();
    status["backends"] = backends.collect();
    for (name, counter) in [
        ("clients", Counter::Clients),
        ("away_clients", Counter::AwayClients),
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

pub(crate) fn clients(mailboxes: &Mailboxes, limit: usize, user: Option<String>) -> Result<Value> {
    let shares = mailboxes.ask_workers(move |worker| {
        let now = worker.now();
        let mut clients = match &user {
            Some(user) => worker.node.client_of(now, user).into_iter().collect(),
            None => worker.node.slowest_clients(now, limit),
        };
        for client in &mut clients {
            let socket = client.connection.and_then(|id| worker.driver.inspect(id));
            add_tcp_info(client, socket.and_then(|(socket, _)| TcpInfo::of(socket)));
        }
        clients
    })?;
    let mut clients = shares.concat();
    clients.sort_by(|a, b| (b.lag(), &a.user).cmp(&(a.lag(), &b.user)));
    clients.truncate(limit);
    Ok(serde_json::to_value(clients)?)
}

/// Fills in from the kernel's figures what the client's own acknowledgements do not show.
fn add_tcp_info(client: &mut ClientReport, tcp: Option<TcpInfo>) {
    if let Some(tcp) = tcp {
        client.round_trip_ms.get_or_insert(tcp.round_trip.as_secs_f64() * 1e3);
        client.loss_percent.get_or_insert(tcp.retransmitted * 100.0);
        client.unacknowledged_bytes.get_or_insert(tcp.unacknowledged_bytes);
    }
    for figure in [&mut client.round_trip_ms, &mut client.loss_percent].into_iter().flatten() {
        *figure = (*figure * 10.0).round() / 10.0;
    }
}

#[derive(Default)]
struct Traffic {
    members: usize,
    messages: u64,
    deliveries: u64,
}

pub(crate) fn channels(mailboxes: &Mailboxes, limit: usize) -> Result<Value> {
    let start = Instant::now();
    mailboxes.ask_workers(|worker| worker.node.start_counting_messages())?;
    std::thread::sleep(WATCH_TIME);
    mailboxes.ask_workers(|worker| worker.node.stop_counting_messages())?;
    let seconds = start.elapsed().as_secs_f64();
    let candidates = busiest_channels(mailboxes, limit.saturating_add(SPARE_CANDIDATES))?;
    let mut channels = Vec::new();
    for names in candidates.chunks(LOOKUPS_PER_TURN) {
        channels.extend(names.iter().zip(traffic_of(mailboxes, names.into())?));
    }
    channels.retain(|(_, traffic)| traffic.members > 0);
    channels.sort_by_key(|(name, traffic)| (Reverse((traffic.deliveries, traffic.members)), *name));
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

/// Returns up to `count` of each worker's busiest channels. A worker serves its clients between the
/// slices of its survey.
fn busiest_channels(mailboxes: &Mailboxes, count: usize) -> Result<Vec<ChannelName>> {
    let mut names = BTreeSet::new();
    for worker in &mailboxes.workers {
        let mut survey = ChannelSurvey::new(count);
        while !survey.is_done() {
            let slice = worker.ask(move |worker| {
                worker.node.continue_survey(&mut survey);
                survey
            });
            survey = slice.get()?;
        }
        names.extend(survey.into_names());
    }
    Ok(names.into_iter().collect())
}

/// Each channel's traffic, summed over the workers.
fn traffic_of(mailboxes: &Mailboxes, names: Arc<[ChannelName]>) -> Result<Vec<Traffic>> {
    let mut totals: Vec<_> = names.iter().map(|_| Traffic::default()).collect();
    let shares_by_worker = mailboxes.ask_workers(move |worker| {
        names.iter().map(|name| worker.node.channel_report(name)).collect::<Vec<_>>()
    })?;
    for shares in shares_by_worker {
        for (total, share) in totals.iter_mut().zip(shares) {
            total.members += share.members;
            total.messages = total.messages.max(share.messages);
            total.deliveries += share.messages * share.members as u64;
        }
    }
    Ok(totals)
}

pub(crate) fn kick(mailboxes: &Mailboxes, user: String, detail: String) -> Result<Value> {
    let count = run_on_workers(mailboxes, AdminCommand::Kick(user.clone(), detail))?.clients;
    ensure!(count > 0, "{user:?} is not logged in here");
    tracing::info!(user, "kicked by an operator");
    Ok(json!({ "kicked": user }))
}

pub(crate) fn publish(
    mailboxes: &Mailboxes,
    channel: String,
    kind: u32,
    payload: &[u8],
) -> Result<Value> {
    let effect = run_on_workers(
        mailboxes,
        AdminCommand::Publish(channel, AdminCommand::frame(kind, payload)),
    )?;
    Ok(json!({ "deliveries": effect.clients }))
}

pub(crate) fn members(
    mailboxes: &Mailboxes,
    channel: String,
    after: String,
    limit: usize,
) -> Result<Value> {
    ensure!(
        (1..=MAX_PAGE_MEMBERS).contains(&limit),
        "--limit is {limit}, and a page has 1 to {MAX_PAGE_MEMBERS} members; --after gives the next page"
    );
    members::page(mailboxes, MemberSurvey::new(channel, after, limit))
}

/// Keeps a message for a time, or forgets the key without one. The cluster's other gateways follow.
pub(crate) fn change_value(
    mailboxes: &Mailboxes,
    channel: &str,
    key: &str,
    value: Option<(Message<'_>, Duration)>,
) -> Result<Value> {
    let failure = || format!("the last value {key:?} of {channel:?} is unchanged");
    let change = value_changes::stamped(channel, key, value).with_context(failure)?;
    let effect = run_on_workers(mailboxes, AdminCommand::ChangeValue(change.clone()))?;
    effect.refusal.map_or(Ok(()), Err).with_context(failure)?;
    if let Some(cluster) = &mailboxes.cluster {
        cluster.share_value(change);
    }
    Ok(json!({ "deliveries": effect.clients }))
}

fn run_on_workers(mailboxes: &Mailboxes, command: AdminCommand) -> Result<AdminEffect> {
    let command = Arc::new(command);
    let shares = mailboxes.ask_workers(move |worker| {
        let now = worker.now();
        worker.node.run_admin_command(now, &command)
    })?;
    Ok(shares.into_iter().fold(AdminEffect::default(), AdminEffect::merge))
}
