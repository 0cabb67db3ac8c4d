//! Buckets that lose what they held without a word, and accounts that limit them.

use std::time::Duration;

use fangate_wire::Reason;
use rustix::process::Signal;

use super::credentials::await_health;
use crate::support::map::discovering_map;
use crate::support::nats::Nats;
use crate::support::{Gateway, eventually};

with_nats!(
    users_are_recorded_again_in_a_bucket_that_came_back_empty,
    gateways_are_found_in_a_bucket_that_came_back_empty,
    users_are_recorded_again_after_a_purge,
    one_replica_gets_a_warning_only_on_a_clustered_nats,
    an_account_that_requires_a_size_gets_one,
    a_nats_of_three_gets_three_replicas,
    a_bucket_with_one_replica_gets_three,
);

/// Has a gateway create the buckets with one replica. Gives the server that holds `bucket`, and
/// another.
fn holder_and_other(io: &str, servers: &[Nats; 3], bucket: &str) -> (usize, usize) {
    let mut founder =
        Gateway::start(io, &format!("{} --drain-timeout 0s --nats-replicas 1", servers[0].flags()));
    founder.await_metric("nats_down", ..1);
    founder.process.signal(Signal::TERM);
    founder.process.wait();
    let info = servers[0].client().info(bucket);
    let holder = servers.iter().position(|server| server.leads(&info)).unwrap();
    (holder, (holder + 1) % servers.len())
}

fn with_one_replica(io: &str, server: &Nats) -> Gateway {
    let gateway = Gateway::start(io, &format!("{} --nats-replicas 1", server.flags()));
    gateway.await_metric("nats_down", ..1);
    gateway
}

/// A request to a stream whose server is away gets no answer, so this asks until one comes.
fn await_stream(server: &Nats, bucket: &str) -> serde_json::Value {
    let mut info = None;
    eventually("the stream is back", || {
        let subject = format!("$JS.API.STREAM.INFO.KV_{bucket}");
        info = server.client().try_request(&subject, Duration::from_millis(250));
        info.as_ref().is_some_and(|info| info["created"].is_string())
    });
    info.unwrap()
}

fn users_are_recorded_again_in_a_bucket_that_came_back_empty(io: &str) {
    let mut servers = Nats::cluster();
    let (holder, other) = holder_and_other(io, &servers, "fangate-users");
    let first = with_one_replica(io, &servers[other]);
    let mut service = servers[other].client();
    let mut earlier = first.client("ann", &[]);
    let created = service.info("fangate-users")["created"].take();

    // Frozen, the gateway sees no request fail, as if the restart took no time.
    first.process.signal(Signal::STOP);
    servers[holder].restart();
    let info = await_stream(&servers[other], "fangate-users");
    assert_eq!((&info["created"], &info["state"]["messages"]), (&created, &0.into()));
    await_stream(&servers[other], "fangate-gateways");
    // Other gateways' writes may take the sequence past where it was.
    service.churn("fangate-users", b"", 10);
    first.process.signal(Signal::CONT);

    eventually("the record is back", || service.get("fangate-users", "ann")["online"] == true);
    let second = first.sibling(&format!("{} --nats-replicas 1", servers[other].flags()));
    let _later = second.client("ann", &[]);
    earlier.expect_close(Reason::REPLACED);
}

fn gateways_are_found_in_a_bucket_that_came_back_empty(io: &str) {
    let mut servers = Nats::cluster();
    let (holder, other) = holder_and_other(io, &servers, "fangate-gateways");
    let first = with_one_replica(io, &servers[other]);
    // As after some hours. The gateways' own writes will not get this far again.
    servers[other].client().churn("fangate-gateways", b"", 2000);
    let map = discovering_map(&first, "oman", "", &format!("--nats-url {}", servers[other].url()));
    first.await_metric("links", 1..);

    let watchers = [&first.process, &map];
    for process in watchers {
        process.signal(Signal::STOP);
    }
    servers[holder].restart();
    let info = await_stream(&servers[other], "fangate-gateways");
    assert_eq!(info["state"]["last_seq"], 0);
    for process in watchers {
        process.signal(Signal::CONT);
    }

    let newcomer = first.sibling(&format!("{} --nats-replicas 1", servers[other].flags()));
    newcomer.await_metric("links", 1..);
    first.await_metric("cluster_gateways", 2..);
}

fn users_are_recorded_again_after_a_purge(io: &str) {
    let nats = Nats::start();
    let [gateway] = nats.gateways(io);
    let _ann = gateway.client("ann", &[]);
    let mut service = nats.client();
    assert_eq!(service.request("$JS.API.STREAM.PURGE.KV_fangate-users", b"")["purged"], 1);
    eventually("the record is back", || service.get("fangate-users", "ann")["online"] == true);
}

fn await_three_replicas(server: &Nats) {
    for bucket in ["fangate-users", "fangate-gateways"] {
        eventually("it has three replicas", || {
            let cluster = &await_stream(server, bucket)["cluster"];
            let followers = cluster["replicas"].as_array().into_iter().flatten();
            followers.filter(|follower| follower["current"] == true).count() == 2
        });
    }
}

fn a_nats_of_three_gets_three_replicas(io: &str) {
    let servers = Nats::cluster();
    let [_gateway] = servers[0].gateways(io);
    await_three_replicas(&servers[0]);
}

fn a_bucket_with_one_replica_gets_three(io: &str) {
    let servers = Nats::cluster();
    holder_and_other(io, &servers, "fangate-users");
    let [gateway] = servers[0].gateways(io);
    await_three_replicas(&servers[0]);
    let _ann = gateway.client("ann", &[]);
    let mut service = servers[0].client();
    eventually("it still records", || service.get("fangate-users", "ann")["online"] == true);
}

fn one_replica_gets_a_warning_only_on_a_clustered_nats(io: &str) {
    let servers = Nats::cluster();
    let warned = with_one_replica(io, &servers[0]);
    eventually("it warns", || warned.process.log().contains("leave `nats_replicas` out"));

    let alone = Nats::start();
    let [content] = alone.gateways(io);
    eventually("it is announced", || content.process.log().contains("announced in NATS"));
    assert!(!content.process.log().contains("replica"));
}

fn an_account_that_requires_a_size_gets_one(io: &str) {
    let start = |max_mem: &str| {
        let limits = format!("max_bytes_required: true, max_mem: {max_mem}");
        let account = format!("jetstream: {{ {limits} }}, users: [{{ user: game, password: x }}]");
        let config = format!("accounts {{ game {{ {account} }} }}\nno_auth_user: game");
        Nats::start_at(Nats::free_address(), &config)
    };
    let sizes = |nats: &Nats| {
        ["fangate-users", "fangate-gateways"]
            .map(|bucket| nats.client().info(bucket)["config"]["max_bytes"].take())
    };

    let roomy = start("100MB");
    let [first, second] = roomy.gateways(io);
    let mut earlier = first.client("ann", &[("world", "oman")]);
    let _later = second.client("ann", &[("world", "oman")]);
    earlier.expect_close(Reason::REPLACED);
    assert_eq!(sizes(&roomy), [64 << 20, 4 << 20]);
    let record_bytes = roomy.client().info("fangate-users")["state"]["bytes"].as_u64().unwrap();
    assert!(record_bytes < 300, "the manual allows too little for {record_bytes} bytes");

    let small = start("8MB");
    let gateway = Gateway::start(io, &small.flags());
    await_health(&gateway, "nats_bucket_bytes");
    let modest = gateway.sibling(&format!("{} --nats-bucket-bytes 2MiB", small.flags()));
    modest.await_metric("nats_down", ..1);
    gateway.await_metric("nats_down", ..1);
    assert_eq!(sizes(&small), [2 << 20, 2 << 20]);

    let unlimited = Nats::start();
    let _gateways = unlimited.gateways::<1>(io);
    assert_eq!(sizes(&unlimited), [-1, -1]);
}
