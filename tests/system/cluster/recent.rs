//! Options that NATS 2.9 does not have. These need 2.14 or later.

use super::credentials::{check_tls, permissions_in_the_manual, start};
use crate::support::map::discovering_map;
use crate::support::nats::{Nats, NatsClient};

with_nats!(
    a_server_may_want_the_tls_handshake_first,
    a_watch_needs_no_permission_for_flow_control,
    the_manual_permits_flow_control_in_its_longer_form,
);

const LONGER_SUBJECTS: &str = "feature_flags { js_ack_fc_v2: true }";

fn log_in(nats: &Nats, user: &str) -> NatsClient {
    let password = format!("{}_PASSWORD", user.to_uppercase());
    let options = serde_json::json!({ "verbose": false, "user": user, "pass": password });
    NatsClient::connect(nats.address, &options.to_string())
}

/// More than NATS sends to a consumer before it asks for an answer to flow control.
fn write_six_megabytes(nats: &Nats) {
    log_in(nats, "gateway").churn("fangate-gateways", &[b' '; 60_000], 100);
}

fn a_server_may_want_the_tls_handshake_first(io: &str) {
    check_tls(io, "handshake_first: true");
}

/// So permissions that name only the shorter subject go on working.
fn a_watch_needs_no_permission_for_flow_control(io: &str) {
    let permissions = permissions_in_the_manual().replace("$JS.FC.", "unused.");
    let nats = Nats::start_at(Nats::free_address(), &format!("{LONGER_SUBJECTS}\n{permissions}"));
    let first = start(io, &nats, "", "gateway:GATEWAY_PASSWORD");
    std::fs::write(first.folder().join("map.creds"), "backend:BACKEND_PASSWORD").unwrap();
    let flags = format!("--nats-url {} --nats-credentials map.creds", nats.url());
    let map = discovering_map(&first, "oman", "", &flags);
    first.await_metric("links", 1..);

    write_six_megabytes(&nats);
    let second = first.sibling(&format!("{} --nats-credentials nats.creds", nats.flags()));
    second.await_metric("links", 1..);
    assert!(!map.log().contains("NATS says"), "{}", map.log());
}

fn the_manual_permits_flow_control_in_its_longer_form(io: &str) {
    let config = format!("{LONGER_SUBJECTS}\n{}", permissions_in_the_manual());
    let nats = Nats::start_at(Nats::free_address(), &config);
    let gateway = start(io, &nats, "", "gateway:GATEWAY_PASSWORD");
    gateway.await_metric("nats_down", ..1);

    let mut backend = log_in(&nats, "backend");
    let consumer = serde_json::json!({ "stream_name": "KV_fangate-gateways", "config": {
        "deliver_subject": "_INBOX.watch", "ack_policy": "none", "flow_control": true,
        "idle_heartbeat": 5_000_000_000_u64, "inactive_threshold": 60_000_000_000_u64,
    } });
    let subject = "$JS.API.CONSUMER.CREATE.KV_fangate-gateways";
    let created = backend.request(subject, consumer.to_string().as_bytes());
    assert!(created["name"].is_string(), "{created}");
    backend.subscribe("_INBOX.watch");
    write_six_megabytes(&nats);
    let reply = backend.next_flow_control();
    assert!(reply.starts_with("$JS.FC._."), "{reply}");
    backend.publish(&reply, b"");
    // A refusal would come before this answer, and fail the test.
    backend.subscribe("_INBOX.other");
}
