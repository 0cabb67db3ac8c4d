//! The release's keys, bans and announcement.

use std::path::Path;

use fangate_cluster::State;
use fangate_wire::Reason;
use serde_json::json;

use super::{assert_keeps, copy_files, stored, stored_text};
use crate::support::map::Player;
use crate::support::operator::printed;
use crate::support::{BareClient, Gateway, Got, Peer, Process, fangate};

/// A gateway in the folder that the release's `init` wrote.
fn released_site() -> Gateway {
    let mut gateway = Gateway::start_with(fangate(), "auto", "", |folder| {
        copy_files("settings/init", folder);
        copy_files("throwaway-keys", folder);
    });
    gateway.keys.public_key = stored_text("throwaway-keys/gateway.pub").trim().parse().unwrap();
    gateway
}

#[test]
fn a_player_with_the_released_key_and_token_plays_on_the_site_that_init_wrote() {
    let gateway = released_site();
    let mut command = fangate();
    command.current_dir(gateway.folder());
    command.args(["map", "--config=map.toml", "--workers=1", "--metrics-listen="]);
    let mut map = Process::spawn(command.arg(format!("--gateways={}", gateway.backend_address())));
    assert!(map.read_line().contains("oman"), "the map did not start");

    let ada = Player::with_token(&gateway, stored_text("throwaway-keys/ada.token").trim());
    assert_eq!(ada.map, "oman");
    assert_eq!(ada.own().name, "ada");
}

#[test]
fn the_released_secret_key_has_the_public_key_that_it_had() {
    let mut command = fangate();
    command.args(["keygen", "--public-of"]).arg(stored("throwaway-keys/gateway.key"));
    assert_eq!(printed(command.output().unwrap()), stored_text("throwaway-keys/gateway.pub"));
}

fn with_released_bans() -> Gateway {
    Gateway::start_with(fangate(), "auto", "--state-folder state", |folder: &Path| {
        std::fs::create_dir(folder.join("state")).unwrap();
        std::fs::copy(stored("bans.json"), folder.join("state/bans.json")).unwrap();
    })
}

#[test]
fn the_released_bans_are_listed_with_their_ends_and_details() {
    let released = json!([
        { "user": "trudy", "until": "2127-01-03T12:03:31Z", "detail": "" },
        { "user": "mallory", "until": null, "detail": "sold gold" },
    ]);
    assert_keeps(&with_released_bans().ctl_json("bans"), &released, "bans");
}

#[test]
fn a_released_ban_holds_unless_it_was_lifted() {
    let gateway = with_released_bans();
    let first_frame = |user| {
        let stream = Peer::dial(gateway.address());
        let mut client = BareClient::handshake(stream, &gateway.keys.public_key).unwrap();
        client.try_write(&BareClient::hello(&gateway.token(user, &[]))).unwrap();
        client.next()
    };
    assert_eq!(first_frame("mallory"), Got::Close(Reason::KICKED, "banned: sold gold".into()));
    assert!(matches!(first_frame("trudy"), Got::Close(Reason::KICKED, _)));
    assert!(matches!(first_frame("oscar"), Got::Welcome(_)));
}

/// Users' records are private to the gateway, so `gateway/server/src/cluster/format.rs` opens those.
#[test]
fn the_released_entry_in_nats_is_read_whole() {
    let entry: fangate_cluster::Gateway =
        serde_json::from_str(&stored_text("nats/gateway.json")).unwrap();
    assert_eq!(entry.link_address, "127.0.0.1:24248");
    assert_eq!(entry.addresses, ["gw1.example.com:7400"]);
    assert_eq!(entry.websocket_urls, ["wss://gw1.example.com:7443"]);
    assert_eq!(entry.public_key.to_text(), stored_text("throwaway-keys/gateway.pub").trim());
    assert_eq!(entry.state, State::Ready);
    assert_eq!(entry.clients, 1);
    assert_eq!(entry.max_clients, 100_000);
    assert_eq!(entry.cpu, 0.0);
    assert_eq!(entry.backends, ["oman", "basra", "yard"]);
    assert_eq!(entry.host, "vm");
    assert_eq!(entry.pid, 1774);
    assert_eq!(entry.started_ms, 1_798_891_406_430);
    assert_eq!(entry.version, "0.2.0");
}
