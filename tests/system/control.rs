//! `fangate ctl`, and reloading.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use fangate_gateway::{Claims, GatewaySettings, Minter, Settings, Starter};
use fangate_wire::Reason;
use fangate_wire::link::Message;
use rustix::process::Signal;
use serde_json::json;

use crate::support::operator::{assert_fails, ctl, printed};
use crate::support::{Backend, Client, Gateway, Got, Heard, eventually, fangate};

#[test]
fn the_slowest_client_and_the_busiest_channel_come_first() {
    let gateway = Gateway::start("auto", "--client-backlog-bytes 64MiB");
    let mut backend = gateway.backend("oman");
    let (_clients, handles) = gateway.players(5, &mut backend);
    (0..200).for_each(|_| backend.send(handles[3], 0, &[0; 50_000]));
    backend.join("big", &handles);
    backend.join("busy", &handles[..2]);
    gateway.await_metric("client_queue_bytes", 1_000_000..);

    let clients = gateway.ctl_json("clients --limit 2");
    assert_eq!((&clients[0]["user"], clients.as_array().unwrap().len()), (&json!("player-3"), 2));
    assert!(clients[0]["backlog_bytes"].as_u64().unwrap() > 0);
    assert_eq!(clients[0]["routes"], json!([{ "name": "world", "address": "oman", "up": true }]));
    let channels = std::thread::scope(|scope| {
        let watch = scope.spawn(|| gateway.ctl_json("channels"));
        while !watch.is_finished() {
            backend.publish("busy", Message::reliable(1, b""));
            std::thread::sleep(Duration::from_millis(5));
        }
        watch.join().unwrap()
    });
    let summary = [0, 1].map(|row| json!([channels[row]["channel"], channels[row]["members"]]));
    assert_eq!(summary, [json!(["busy", 2]), json!(["big", 5])]);
    assert!(channels[0]["deliveries_per_s"].as_u64().unwrap() > 0);
    let status = gateway.ctl_json("status");
    assert_eq!(json!([status["state"], status["clients"]]), json!(["ready", 5]));
    assert_eq!(status["backends"][0]["name"], "oman");
}

#[test]
fn an_operator_publishes_kicks_and_drains() {
    let mut gateway = Gateway::start("auto", "--drain-timeout 1h");
    let mut backend = gateway.backend("oman");
    let (mut clients, handles) = gateway.players(2, &mut backend);
    assert_eq!(gateway.ctl_json("publish user/player-1 9 hello")["deliveries"], 1);
    assert_eq!(clients[1].next(), Got::Message(9, b"hello".into()));

    assert_eq!(printed(gateway.ctl("kick player-0 --detail bye")), "Kicked player-0.\n");
    assert_eq!(clients[0].expect_close(Reason::KICKED), "bye");
    assert_eq!(backend.next(), Heard::Detached(handles[0], Reason::KICKED));
    assert_fails(gateway.ctl("kick player-0"), &["\"player-0\" is not logged in"]);

    printed(gateway.ctl("drain"));
    assert_eq!(clients[1].next(), Got::GoAway);
    assert_fails(gateway.ctl("upgrade"), &["draining"]);
    drop((clients, backend));
    assert!(gateway.process.wait().success());
    assert_fails(gateway.ctl("status"), &["cannot connect", "is the server running"]);
}

#[test]
fn a_name_cannot_act_on_the_terminal() {
    let gateway = Gateway::start("auto", "");
    let _client = gateway.client("a\u{1b}[2J\n\u{202e}b", &[("world", "absent")]);
    let table = printed(gateway.ctl("clients"));
    assert!(table.is_ascii() && !table.contains('\u{1b}') && table.lines().count() == 2, "{table}");
    assert!(table.starts_with("USER ") && table.contains("world=absent (down)"), "{table}");
}

#[test]
fn the_socket_is_private_and_survives_nonsense() {
    use std::io::{Read, Write};

    let gateway = Gateway::start("auto", "");
    let socket = gateway.ready.control_socket.as_ref().unwrap();
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (mut stream, mut answer) =
        (std::os::unix::net::UnixStream::connect(socket).unwrap(), String::new());
    stream.write_all(b"\xff{nonsense\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("{\"error\":"), "{answer}");
    assert!(printed(ctl(socket, "status")).contains("no backend is linked"));
}

#[test]
fn a_broken_file_changes_nothing_and_says_why() {
    let gateway = Gateway::start("auto", "");
    let mut backend = gateway.backend("oman");
    let socket = gateway.ready.control_socket.as_ref().unwrap().to_str().unwrap();
    let good = std::fs::read_to_string(&gateway.keys.config).unwrap()
        + &format!("control_socket = {socket:?}\n");
    let faults = [
        ("max_client = 9", &["gateway.toml:2", "did you mean `max_clients`"][..]),
        ("flush_interval = 16", &["gateway.toml:2", "16ms"]),
        ("audience\u{a0}= 'a'", &["gateway.toml:2", "U+00A0"]),
        (r#"tls_key = "keys\privkey.pem""#, &["gateway.toml:2", "write it with `/`"]),
        ("audience = ''", &["`audience` is empty"]),
        ("[", &["not valid TOML"]),
        ("tls_certificate = 'absent.pem'\ntls_key = 'link.key'", &["absent.pem"]),
        ("max_frame_bytes = '1KiB'", &["max_frame_bytes", "takes a restart"]),
    ];
    for (number, (line, words)) in faults.into_iter().enumerate() {
        gateway.edit_config(|_| format!("max_clients = 1\n{line}\n{good}"));
        let mut reload = fangate();
        reload.args(["ctl", "reload", "--config"]).arg(&gateway.keys.config);
        assert_fails(reload.output().unwrap(), &[words, &["nothing has changed"]].concat());
        assert_eq!(gateway.metric("max_clients"), 100_000, "after fault {number}");
    }
    let _players = gateway.players(2, &mut backend);

    gateway.edit_config(|_| format!("max_clients = 2\n{good}"));
    gateway.process.signal(Signal::HUP);
    eventually("the reload is logged", || gateway.process.log().contains("[\"max_clients\"]"));
    let token = gateway.token("third", &[]);
    let refused = Client::log_in(gateway.address(), &gateway.keys.public_key, &token).err();
    assert_eq!(refused, Some(Reason::GATEWAY_FULL));
    assert_eq!(gateway.metric("last_change_failed"), 0);
}

#[test]
fn rotating_every_key_disconnects_nobody() {
    let gateway = Gateway::start("auto", "");
    let mut backend = gateway.backend("oman");
    let (mut ann, handle) = gateway.player("ann", &mut backend);
    let (old, new) = (&gateway.keys, Starter::write(&gateway.folder().join("new"), None).unwrap());
    let log_in = |keys: &Starter, minter: &Minter| {
        let token = minter.mint(&Claims::new("bob", []), Duration::from_secs(600)).unwrap();
        Client::log_in(gateway.address(), &keys.public_key, &token).err()
    };
    let link = |keys: &Starter| {
        Backend::link(gateway.backend_address(), &keys.link_key, "chat", true).err()
    };
    let edit_lists = |edit: fn(&str) -> String| {
        let names = ["gateway.key", "link.key", "token.key"];
        let original = |text: String| {
            text.lines().filter(|line| !line.contains("_keys")).collect::<Vec<_>>().join("\n")
        };
        let lists = ["secret_keys", "link_keys", "token_keys"].into_iter().zip(names.map(edit));
        let lists: String = lists.map(|(name, list)| format!("\n{name} = [{list}]")).collect();
        gateway.edit_config(|text| original(text) + &lists);
        assert_eq!(gateway.ctl_json("reload")["changed"].as_array().unwrap().len(), 3);
    };
    assert_eq!(log_in(&new, &new.minter), Some(Reason::UNKNOWN_KEY));

    edit_lists(|name| format!("'{name}', 'new/{name}'"));
    assert_eq!(
        [log_in(old, &old.minter), log_in(&new, &new.minter), link(old), link(&new)],
        [None; 4]
    );

    edit_lists(|name| format!("'new/{name}'"));
    assert_eq!([log_in(old, &new.minter), link(old)], [Some(Reason::UNKNOWN_KEY); 2]);
    assert_eq!(log_in(&new, &old.minter), Some(Reason::BAD_TOKEN));
    let minter = Minter::new(&GatewaySettings::from_file(&old.config).unwrap()).unwrap();
    assert_eq!(log_in(&new, &minter), None);
    backend.round_trip(&mut ann, 0, handle);
}
