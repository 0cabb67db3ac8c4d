//! The chat example's lines reach their channel, across two gateways, and nobody else.

#[expect(dead_code, reason = "the example's `main` is not called")]
#[path = "../../protocol/backend/examples/chat.rs"]
mod example;

use std::sync::Arc;

use fangate_client::Client;
use fangate_gateway::Claims;

use crate::support::sdk::{builder, connect, hear_message, linked};
use crate::support::{Gateway, PATIENCE};

on_both_drivers!(each_line_reaches_its_channel);

fn enter(gateway: &Gateway, user: &str, guild: Option<u32>) -> Client {
    let mut claims = Claims::new(user, [("chat", "chat")]);
    claims.data = guild.map(|guild| serde_json::json!({ "guild": guild }));
    connect(gateway, &gateway.keys.minter.mint(&claims, PATIENCE).unwrap())
}

/// Gives what each player heard of `line`, by following it with one that all of them hear.
fn say(players: &mut [Client], speaker: usize, line: &str) -> Vec<String> {
    players[speaker].send("chat", 1, line.as_bytes()).unwrap();
    players[speaker].send("chat", 1, b"over").unwrap();
    let heard = players.iter_mut().map(|player| {
        let lines = std::iter::repeat_with(|| String::from_utf8(hear_message(player).1).unwrap());
        lines.take_while(|line| !line.ends_with(": over")).collect()
    });
    heard.collect()
}

fn each_line_reaches_its_channel(io: &str) {
    let east = Gateway::start(io, "");
    let west = east.sibling("");
    let backend = linked(builder("chat", &[&east, &west]), 2);
    let running = Arc::new(());
    let watch = Arc::downgrade(&running);
    std::thread::spawn(move || example::serve(backend, || watch.strong_count() > 0));
    let players =
        &mut [enter(&east, "ada", Some(7)), enter(&west, "bob", Some(7)), enter(&west, "cy", None)];
    for player in players.iter_mut() {
        player.send("chat", 1, b"/help").unwrap();
        assert!(hear_message(player).1.starts_with(b"TEXT | /g"));
    }
    assert_eq!(say(players, 0, "hi all"), ["[world] ada: hi all"; 3]);
    assert_eq!(say(players, 1, "/g raid"), ["[guild/7] bob: raid", "[guild/7] bob: raid", ""]);
    assert_eq!(say(players, 2, "/g me too"), ["", "", "you are in no guild"]);
    assert_eq!(say(players, 0, "/w cy psst"), ["", "", "[user/cy] ada: psst"]);
    for (speaker, line) in [
        (0, "/party red"),
        (1, "/party red"),
        (2, "/party red"),
        (1, "/party blue"),
        (1, "/join trade"),
        (2, "/join trade"),
    ] {
        assert_eq!(say(players, speaker, line), [""; 3]);
    }
    assert_eq!(say(players, 2, "/p go"), ["[party/red] cy: go", "", "[party/red] cy: go"]);
    assert_eq!(say(players, 0, "/r trade spam"), ["you are not in that room", "", ""]);
    assert_eq!(say(players, 1, "/leave trade"), [""; 3]);
    assert_eq!(say(players, 2, "/r trade wts"), ["", "", "[room/trade] cy: wts"]);
}
