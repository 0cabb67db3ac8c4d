//! Runs the `fangate` commands of docs/operations/checklist.md on a site in a folder.
//!
//! `doctor.rs` covers `fangate doctor`, whose verdict depends on the host, and `cluster/` covers `fangate ctl cluster`.

use serde_json::Value;

use crate::support::Gateway;
use crate::support::manual::{shell, span_from};
use crate::support::map::{Player, discovering_map};
use crate::support::operator::{PATIENT, Successor, printed};

const PAGE: &str = include_str!("../../../docs/operations/checklist.md");

/// Runs the page's command that starts so, with this site's files and names in place of the page's.
fn run(gateway: &Gateway, start: &str, further_flags: &str) -> String {
    let command = span_from(PAGE, start)
        .replace("/etc/fangate/", "")
        .replace("FILE", "map.toml")
        .replace("COPY", "copy.db")
        .replace("USER", "ada");
    let mut shell = shell(gateway.folder(), &format!("{command} {further_flags}"));
    shell.env("FANGATE_CONTROL_SOCKET", gateway.ready.control_socket.as_ref().unwrap());
    printed(shell.output().unwrap())
}

#[test]
fn the_commands_of_the_checklist_work_under_a_player() {
    let gateway = Gateway::start("auto", PATIENT);
    let link = gateway.backend_socket().display();
    let settings = format!("content = 'town.toml'\ngateways = 'unix:{link}'\nstore = 'store.db'");
    std::fs::write(gateway.folder().join("map.toml"), settings).unwrap();
    let _map = discovering_map(&gateway, "town", "", "--config=map.toml");
    let mut ada = Player::log_in(&gateway, "ada", "town");

    assert!(run(&gateway, "fangate gateway --config", "").contains("max_clients = "));
    assert!(run(&gateway, "fangate ctl clients", "").contains("ada"));
    let settings = run(&gateway, "fangate map --config", "");
    assert!(settings.contains("\nstore = ") && settings.contains("\nrealm = "), "{settings}");
    run(&gateway, "fangate store --config", "");
    assert!(gateway.folder().join("copy.db").is_file());

    let answer: Value =
        serde_json::from_str(&run(&gateway, "fangate ctl upgrade", "--json")).unwrap();
    let _successor = Successor::of(&answer);
    ada.ping();
    run(&gateway, "fangate ctl ban", "");
    assert!(printed(gateway.ctl("bans")).contains("ada"));
}
