//! The Rust client, behind the commands that `player.rs` describes.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread;
use std::time::Duration;

use fangate_client::{Client, Event, SendError};

use crate::listener::Transport;
use crate::player::{Player, Players};
use crate::steps::Input;

const TOKEN: &str = "a.b.c";
const POLL_TIME: Duration = Duration::from_millis(10);

pub struct RustPlayers;

impl Players for RustPlayers {
    fn transport(&self) -> Transport {
        Transport::Noise
    }

    fn add(&self, _: u8, inputs: Sender<Input>) -> Player {
        let (commands, received) = mpsc::channel();
        // Either side may end first, and then hears no more.
        thread::spawn(move || play(&received, |line| drop(inputs.send(Input::Player(line)))));
        Box::new(move |command| drop(commands.send(command.to_owned())))
    }
}

fn play(commands: &Receiver<String>, say: impl Fn(String)) {
    let Ok(first) = commands.recv() else { return };
    let ["start", addresses, key, token, attempts] = *first.split(' ').collect::<Vec<_>>() else {
        return;
    };
    let mut client = start(addresses, key, token, attempts.parse().unwrap());
    loop {
        match commands.try_recv() {
            Ok(command) if command == "close" => break,
            Ok(command) => say(format!("send {}", send(&client, &command))),
            Err(TryRecvError::Disconnected) => break,
            Err(TryRecvError::Empty) => match client.poll() {
                Some(event) => say(describe(&event)),
                None => thread::sleep(POLL_TIME),
            },
        }
    }
    client.close(Duration::from_secs(10));
}

fn start(addresses: &str, key: &str, token: &str, attempts: u32) -> Client {
    let mut addresses = addresses.split(',');
    let first = addresses.next().unwrap();
    let key = key.parse().unwrap();
    let kind = token.to_owned();
    let mut calls = 0;
    let fetch = move || {
        calls += 1;
        match (&kind[..], calls) {
            ("failing", 1) => return Err("the login service is down"),
            ("garbled", 1) => return Ok("<h1>502</h1>".to_owned()),
            ("slow", _) => thread::sleep(Duration::from_millis(600)),
            _ => {}
        }
        Ok(TOKEN.to_owned())
    };
    let builder = match token {
        "fixed" => Client::builder(first, key, TOKEN),
        "slow" => Client::reconnecting(first, key, fetch).token_timeout(Duration::from_millis(200)),
        _ => Client::reconnecting(first, key, fetch),
    };
    addresses
        .fold(builder, fangate_client::Builder::fallback)
        .backoff(Duration::from_millis(50), Duration::from_secs(30))
        .max_attempts(if attempts == 0 { u32::MAX } else { attempts })
        .interruption_events(true)
        .start()
        .unwrap()
}

fn send(client: &Client, command: &str) -> &'static str {
    let ["send", route, kind, bytes] = *command.split(' ').collect::<Vec<_>>() else {
        panic!("{command:?} is no command");
    };
    match client.send(route, kind.parse().unwrap(), &vec![0; bytes.parse().unwrap()]) {
        Ok(()) => "ok",
        Err(SendError::NotConnected) => "not_connected",
        Err(SendError::UnknownRoute(_)) => "unknown_route",
        Err(SendError::RouteDown(_)) => "route_down",
        Err(SendError::TooLarge { .. }) => "too_large",
        Err(_) => "full",
    }
}

fn describe(event: &Event) -> String {
    match event {
        Event::Connected(_) => "connected".into(),
        Event::Message { kind, .. } => format!("message {kind}"),
        Event::RouteUp { .. } => "route_up".into(),
        Event::RouteDown { reason, .. } => format!("route_down {}", reason.code()),
        Event::Transferred { .. } => "transferred".into(),
        Event::GoAway { .. } => "go_away".into(),
        Event::Interrupted { cause, .. } => format!("interrupted {}", cause.reason.code()),
        Event::Resumed => "resumed".into(),
        Event::Reconnecting { cause, .. } => format!("reconnecting {}", cause.reason.code()),
        Event::Closed(closed) => format!("closed {}", closed.reason.code()),
        other => format!("{other:?}"),
    }
}
