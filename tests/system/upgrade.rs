//! A live upgrade keeps native clients and links, and a failed one keeps everybody.

use std::io::{Read, Write};
use std::net::TcpStream;

use std::sync::atomic::{AtomicBool, Ordering};

use fangate_wire::Reason;
use fangate_wire::handshake::Reply;
use fangate_wire::link::{Cause, Channel, FromBackend, Message};
use rustix::process::Signal;

use crate::support::operator::{PATIENT, Successor, assert_fails, printed};
use crate::support::{Backend, BareClient, Gateway, Got, Heard, Peer, eventually};

on_both_drivers!(
    busy_clients_lose_nothing_through_three_upgrades,
    half_read_and_half_sent_records_go_on,
    a_transfer_and_remembered_routes_carry_over,
    browsers_and_unfinished_handshakes_are_told_to_come_back,
    a_binary_that_fails_leaves_everybody_connected,
);

fn start(io: &str, flags: &str) -> Gateway {
    Gateway::start(io, &format!("{PATIENT} --max-message-rate 1000000 {flags}"))
}

/// Each client counts upward, and each round is answered by a publish, until `action` is done.
fn while_busy<T: Send>(gateway: &Gateway, clients: usize, action: impl FnOnce() -> T + Send) -> T {
    let mut backend = gateway.backend("busy");
    let (mut clients, handles) = gateway.players(clients, &mut backend);
    backend.join("all", &handles);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let talk = scope.spawn(|| {
            for round in 0.. {
                let is_last = is_done.load(Ordering::Relaxed);
                clients.iter_mut().for_each(|client| client.send(0, round, b"up"));
                backend.publish("all", Message::reliable(round, b"down"));
                let mut heard: Vec<_> = (0..handles.len()).map(|_| backend.next()).collect();
                heard
                    .retain(|heard| !matches!(heard, Heard::Message(_, kind, _) if *kind == round));
                assert_eq!(heard, []);
                clients.iter_mut().for_each(|client| assert_eq!(client.next_kind(), round));
                if is_last {
                    break;
                }
            }
        });
        let outcome = scope.spawn(action).join();
        is_done.store(true, Ordering::Relaxed);
        talk.join().unwrap();
        outcome.unwrap()
    })
}

fn busy_clients_lose_nothing_through_three_upgrades(io: &str) {
    let mut gateway = start(io, "");
    // More than one batch of descriptors for each worker.
    let _successors = while_busy(&gateway, 600, || [(); 3].map(|()| gateway.upgrade()));
    assert!(gateway.process.wait().success());
    gateway.await_metric("clients", 0..=0);
    let mut backend = gateway.backend("oman");
    let (mut client, handle) = gateway.player("late", &mut backend);
    backend.round_trip(&mut client, 0, handle);
}

fn half_read_and_half_sent_records_go_on(io: &str) {
    let gateway = start(io, "--client-backlog-bytes 64MiB");
    let mut backend = gateway.backend("oman");
    let (mut client, handle) = gateway.bare_player("ann", &mut backend);
    let channel = Channel::Private(7);
    backend.command(&[FromBackend::Join { channel, handles: [handle][..].into() }]);
    let payload = |kind: u32| vec![kind as u8; 50_000];
    (0..200).for_each(|kind| backend.send(handle, kind, &payload(kind)));
    gateway.await_metric("deliveries_total", 200..);
    gateway.await_metric("client_queue_bytes", 1_000_000..);
    let upward = client.seal(&BareClient::frame(0, 1, &[9; 100_000]));
    client.stream.write_all(&upward[..80_000]).unwrap();

    let _successors = [gateway.upgrade(), gateway.upgrade()];
    client.stream.write_all(&upward[80_000..]).unwrap();
    assert_eq!(backend.next(), Heard::Message(handle, 1, vec![9; 100_000]));
    let message = Message::reliable(200, b"");
    backend.command(&[FromBackend::Publish { channel, except: None, message }]);
    (0..200).for_each(|kind| assert!(client.next() == Got::Message(kind, payload(kind))));
    assert_eq!(client.next_kind(), 200);
}

fn a_transfer_and_remembered_routes_carry_over(io: &str) {
    let gateway = start(io, "");
    let (mut oman, mut basra) = (gateway.backend("oman"), gateway.backend("basra"));
    let (mut ann, handle) = gateway.player("ann", &mut oman);
    oman.command(&[FromBackend::Transfer { handle, address: "basra", state: b"state" }]);
    let Heard::Offered(offer, _) = basra.next() else { panic!("expected an offer") };
    ann.send(0, 5, b"held");
    gateway.await_metric("client_messages_total", 1..);

    let _first = gateway.upgrade();
    basra.command(&[FromBackend::AcceptTransfer { handle: offer }]);
    assert_eq!(basra.expect_attached(Cause::Transfer), offer);
    assert_eq!(basra.next(), Heard::Message(offer, 5, b"held".into()));
    assert_eq!(oman.next(), Heard::Detached(handle, Reason::TRANSFERRED));
    assert_eq!(ann.next(), Got::Transferred(0));

    let _second = gateway.upgrade();
    let newer = gateway.client("ann", &[("world", "oman")]);
    ann.expect_close(Reason::REPLACED);
    assert_eq!(basra.next(), Heard::Detached(offer, Reason::REPLACED));
    let handle = basra.expect_attached(Cause::Login);
    assert_ne!(handle, offer);
    drop(newer);
    assert_eq!(basra.next(), Heard::Detached(handle, Reason::NORMAL));

    let _third = gateway.upgrade();
    let _again = gateway.client("ann", &[("world", "oman")]);
    basra.expect_attached(Cause::Login);
}

/// A cleartext WebSocket that is logged in, and its handle.
fn browser(gateway: &Gateway, backend: &mut Backend) -> (TcpStream, u64) {
    let mut stream = Peer::dial(gateway.ready.websocket_listen[0]);
    let request = "GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
        Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\
        Sec-WebSocket-Protocol: fangate.v1\r\n\r\n";
    let hello = BareClient::hello(&gateway.token("bob", &[("world", &backend.name)]));
    let length = (hello.len() as u16).to_be_bytes();
    stream
        .write_all(&[request.as_bytes(), &[0x82, 0xfe], &length, &[0; 4], &hello].concat())
        .unwrap();
    (stream, backend.expect_attached(Cause::Login))
}

fn browsers_and_unfinished_handshakes_are_told_to_come_back(io: &str) {
    let mut gateway = start(io, "--websocket-listen 127.0.0.1:0");
    let mut backend = gateway.backend("oman");
    let (mut bob, handle) = browser(&gateway, &mut backend);
    let unfinished = Peer::dial(gateway.address());
    gateway.await_metric("handshakes", 1..=1);

    let _successor = gateway.upgrade();
    assert_eq!(backend.next(), Heard::Detached(handle, Reason::RESTARTING));
    assert!(matches!(Peer::read_reply(&unfinished), Reply::Refused(Reason::RESTARTING)));
    let mut bytes = Vec::new();
    bob.read_to_end(&mut bytes).unwrap();
    // A close frame with reason 111, then a WebSocket close with status 1012.
    assert!(bytes.ends_with(&[4, 2, 111, 0, 0, 0x88, 2, 0x03, 0xf4]), "{bytes:?}");
    drop((bob, unfinished));
    assert!(gateway.process.wait().success());
    assert_ne!(browser(&gateway, &mut backend).1, handle);
}

/// The order to upgrade to a shell script.
fn upgrade_to(gateway: &Gateway, script: &str) -> String {
    let path = gateway.folder().join("new-binary");
    // A child writes it, since a descriptor open for writing could leak into another test's child.
    let mut writer = std::process::Command::new("sh");
    writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0"; chmod +x "$0""#]);
    assert!(writer.arg(&path).arg(script).status().unwrap().success());
    format!("upgrade --binary {}", path.display())
}

#[track_caller]
fn assert_upgrade_fails(gateway: &Gateway, script: &str, words: &str) {
    assert_fails(gateway.ctl(&upgrade_to(gateway, script)), &["goes on", words]);
}

fn a_binary_that_fails_leaves_everybody_connected(io: &str) {
    let gateway = Gateway::start(io, "--websocket-listen 127.0.0.1:0 --max-message-rate 1000000");
    let set_limits = |start: &str, pause: &str| {
        gateway.edit_config(|text| {
            let rest = text.split("upgrade_timeout").next().unwrap();
            format!("{rest}upgrade_timeout = '{start}'\nmax_upgrade_pause = '{pause}'\n")
        });
        gateway.ctl_json("reload");
    };
    let mut backend = gateway.backend("oman");
    let (_bob, handle) = browser(&gateway, &mut backend);
    let real = format!("exec {} \"$@\"", crate::support::binary());
    let ready = r#"echo '{"message":"ready","version":"9"}' >&0"#;
    let refuse = r#"echo '{"message":"refused","why":"the snapshot is damaged"}' >&0"#;
    let _successor = while_busy(&gateway, 200, || {
        set_limits("200ms", "1m");
        assert_upgrade_fails(&gateway, "exec sleep 600", "upgrade_timeout");
        set_limits("1m", "200ms");
        assert_upgrade_fails(&gateway, &format!("{ready}; exec sleep 600"), "max_upgrade_pause");
        set_limits("1m", "1m");
        assert_upgrade_fails(&gateway, "exit 3", "the new process");
        assert_upgrade_fails(
            &gateway,
            &format!("{ready}; {refuse}; exec cat >/dev/null"),
            "damaged",
        );
        assert_upgrade_fails(&gateway, &format!("ulimit -n 100; {real}"), "descriptor limit");
        assert_upgrade_fails(&gateway, &format!("FANGATE_WORKERS=3 {real}"), "from 2 to 3");
        assert_fails(gateway.ctl("upgrade --binary /nonexistent"), &["cannot start /nonexistent"]);
        assert_eq!(gateway.metric("last_change_failed"), 1);
        assert_eq!(gateway.ctl_json("clients bob")[0]["transport"], "websocket");
        gateway.upgrade()
    });
    assert_eq!(backend.next(), Heard::Detached(handle, Reason::RESTARTING));
}

#[test]
fn a_signal_upgrades_and_the_driver_and_listeners_can_change() {
    let mut gateway = start("auto", "");
    let mut backend = gateway.backend("oman");
    let (mut client, handle) = gateway.player("ann", &mut backend);
    gateway.edit_config(|text| text + "websocket_listen = '127.0.0.1:0'\n");
    assert_fails(gateway.ctl("reload"), &["websocket_listen", "fangate ctl upgrade"]);
    gateway.process.signal(Signal::USR2);
    let ready = serde_json::from_str(&gateway.process.read_line()).unwrap();
    let _successor = Successor::of(&ready);
    assert_eq!(ready["listen"][0], gateway.address().to_string());
    assert!(ready["websocket_listen"][0].is_string());

    let script = format!("shift 3; exec {} gateway --io epoll \"$@\"", crate::support::binary());
    let _last = Successor::of(&gateway.ctl_json(&upgrade_to(&gateway, &script)));
    assert_eq!(gateway.ctl_json("status")["io"], "epoll");
    backend.round_trip(&mut client, 0, handle);
}

#[test]
fn the_benchmark_counts_every_message_and_leaves_no_process() {
    let mut bench = crate::support::fangate();
    bench.args("bench upgrade --json --clients 30 --duration 200ms --upgrades 2".split(' '));
    let folder = tempfile::tempdir().unwrap();
    let output = bench.env("TMPDIR", folder.path()).env("FANGATE_MAX_UPGRADE_PAUSE", "1m").output();
    let report: serde_json::Value = serde_json::from_str(&printed(output.unwrap())).unwrap();
    assert_eq!(["dropped", "lost", "doubled"].map(|key| report[key].as_u64()), [Some(0); 3]);
    assert!(report["messages"].as_u64() > Some(100) && report["pause_ms"].is_f64());
    let is_ours = |process: std::fs::DirEntry| {
        let command = std::fs::read_to_string(process.path().join("cmdline"));
        command.is_ok_and(|command| command.contains(folder.path().to_str().unwrap()))
    };
    eventually("its gateways end", || !std::fs::read_dir("/proc").unwrap().flatten().any(is_ours));
}

#[test]
fn a_binary_that_dies_after_the_commit_is_reported() {
    let gateway = Gateway::start("uring", "--upgrade-timeout 1m --max-upgrade-pause 1m");
    let script = r#"echo '{"message":"ready","version":"9"}' >&0
        echo '{"message":"restored"}' >&0
        exec grep -aq '"commit"'"#;
    assert_fails(gateway.ctl(&upgrade_to(&gateway, script)), &["failed after it had taken over"]);
}
