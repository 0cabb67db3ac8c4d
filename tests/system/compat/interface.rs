//! Every command, flag, page, metric and JSON field of the release is still there.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use serde_json::Value;

use super::player::Player;
use super::program::{Side, output_of};
use super::site::Site;
use crate::support::eventually;
use crate::support::operator::get;

with_a_release!(no_command_or_flag_is_gone, no_page_metric_or_field_is_gone);

type Names = BTreeSet<String>;

#[track_caller]
fn assert_keeps(expected: &[&str], names_of: impl Fn(Side) -> Names) {
    let released = names_of(Side::Released);
    for name in expected {
        assert!(released.contains(*name), "the search missed {name:?}, and found {released:#?}");
    }
    let current = names_of(Side::Current);
    let gone: Vec<_> = released.difference(&current).collect();
    assert!(gone.is_empty(), "the release has these, and this tree does not: {gone:#?}");
}

/// The flags and variables in the help of `command` and of all its subcommands.
fn add_flags(side: Side, command: &str, names: &mut Names) {
    let help = output_of(side.fangate(command).arg("--help"));
    let mut lists_commands = false;
    for line in help.lines() {
        let mut words = line.split_whitespace();
        let indent = line.len() - line.trim_start().len();
        if indent == 0 {
            lists_commands = line == "Commands:" || line == "Scenarios:";
        } else if lists_commands && indent == 2 {
            let subcommand = words.next().unwrap();
            if subcommand != "help" {
                add_flags(side, format!("{command} {subcommand}").trim(), names);
            }
        } else if indent <= 6 {
            for flag in words.take_while(|word| word.starts_with('-')) {
                names.insert(format!("{command} {}", flag.trim_end_matches(',')));
            }
        }
    }
    for word in help.split(|it: char| !it.is_ascii_uppercase() && it != '_') {
        if word.starts_with("FANGATE_") {
            names.insert(format!("{command} {word}"));
        }
    }
}

fn no_command_or_flag_is_gone() {
    let expected = ["gateway --workers", "ctl upgrade --binary", "bench play --map"];
    assert_keeps(&expected, |side| {
        let mut names = Names::new();
        add_flags(side, "", &mut names);
        names
    });
}

/// Each metric's type, and each series with its labels.
fn add_metrics(address: SocketAddr, names: &mut Names) {
    for page in ["/healthz", "/readyz"] {
        eventually(page, || get(address, page).0 == 200);
    }
    for line in get(address, "/metrics").1.lines() {
        if line.starts_with("# TYPE") {
            names.insert(line.into());
        } else if line.starts_with("fangate_") && !line.starts_with("fangate_build_info") {
            names.insert(line.rsplit_once(' ').unwrap().0.into());
        }
    }
}

/// The path of each field, with the type of its value.
fn add_fields(path: &str, value: &Value, names: &mut Names) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            for item in items {
                add_fields(&format!("{path}[]"), item, names);
            }
            "array"
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                add_fields(&format!("{path}.{name}"), field, names);
            }
            "object"
        }
    };
    names.insert(format!("{path}: {kind}"));
}

/// The release's `fangate ctl` asks both sides.
fn no_page_metric_or_field_is_gone() {
    let expected = ["fangate_clients", "fangate_map_players", "clients[].user: string"];
    assert_keeps(&expected, |side| {
        let site = Site::new();
        let gateway = site.gateway(side, "");
        let _oman = site.map(side.fangate("map"), "oman", &gateway.map_flags());
        let _ann = Player::log_in(&gateway, "ann");
        let mut ctl = site.fangate(Side::Released, "ctl --json --socket oman.sock status");
        let map_status: Value = serde_json::from_str(&output_of(&mut ctl)).unwrap();

        let mut names = Names::new();
        add_metrics(gateway.metrics_address, &mut names);
        add_metrics(map_status["metrics_listen"].as_str().unwrap().parse().unwrap(), &mut names);
        add_fields("ready", &gateway.ready, &mut names);
        add_fields("map status", &map_status, &mut names);
        for order in ["status", "clients", "publish news 1000 hello", "reload", "kick ann"] {
            add_fields(order, &gateway.ctl(Side::Released, order), &mut names);
        }
        names
    });
}
