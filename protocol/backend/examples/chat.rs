//! A chat backend with world, guild, party, player-made and whisper channels. Every message, in
//! both directions, is a line of text. `docs/backend/rust.md` shows how to try it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use fangate_backend::{Attachment, Backend, Batch, Event, Handle, Message};

const LINE: u32 = 1;
const MAX_LINE_BYTES: usize = 500;
const MAX_NAME_BYTES: usize = 64;
const MAX_ROOMS: usize = 10;
const HELP: &str = "TEXT | /g TEXT | /party NAME | /p TEXT | /join ROOM | /leave ROOM | /r ROOM TEXT | /w USER TEXT";

/// The gateways keep the members. A player keeps only where it may speak.
struct Player {
    handle: Handle,
    name: String,
    guild: Option<String>,
    party: Option<String>,
    rooms: HashSet<String>,
}

impl Player {
    /// The guild is in the token's `data`, so that only the login service can grant it.
    fn enter(client: Attachment, batch: &mut Batch) -> Self {
        let data: serde_json::Value = client.data.parse().unwrap_or_default();
        let guild = data["guild"].as_u64().map(|number| format!("guild/{number}"));
        batch.join("world", [client.handle]);
        if let Some(guild) = &guild {
            batch.join(guild, [client.handle]);
        }
        Self { handle: client.handle, name: client.user, guild, party: None, rooms: HashSet::new() }
    }

    fn obey(&mut self, line: &str, batch: &mut Batch) -> Result<(), &'static str> {
        let (command, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (name, text) = rest.split_once(' ').unwrap_or((rest, ""));
        let channel = |kind| {
            (1..=MAX_NAME_BYTES).contains(&name.len()).then(|| format!("{kind}/{name}")).ok_or(HELP)
        };
        let mut say = |channel: &str, text: &str| {
            let line = format!("[{channel}] {}: {text}", self.name);
            batch.publish(channel, None, Message::reliable(LINE, line.as_bytes()));
        };
        match command {
            "/g" => say(self.guild.as_ref().ok_or("you are in no guild")?, rest),
            "/p" => say(self.party.as_ref().ok_or("you are in no party")?, rest),
            "/r" => say(self.rooms.get(&channel("room")?).ok_or("you are not in that room")?, text),
            // Every client is in `user/<name>`, on whichever gateway it is.
            "/w" => say(&channel("user")?, text),
            "/party" => {
                self.party
                    .replace(channel("party")?)
                    .inspect(|old| batch.leave(old, [self.handle]));
                batch.join(&channel("party")?, [self.handle]);
            }
            "/join" if self.rooms.len() == MAX_ROOMS => return Err("you are in too many rooms"),
            "/join" => {
                self.rooms.insert(channel("room")?);
                batch.join(&channel("room")?, [self.handle]);
            }
            "/leave" => batch.leave(
                &self.rooms.take(&channel("room")?).ok_or("you are not in that room")?,
                [self.handle],
            ),
            _ if command.starts_with('/') => return Err(HELP),
            _ => say("world", line),
        }
        Ok(())
    }
}

/// Serves until `is_running` says no, or another process takes the name over.
pub fn serve(mut backend: Backend, is_running: impl Fn() -> bool) {
    let mut players = HashMap::new();
    let mut batch = Batch::new();
    while is_running() {
        match backend.wait(Duration::from_millis(100)) {
            Some(Event::Attached(client)) => {
                drop(players.insert(client.handle, Player::enter(*client, &mut batch)))
            }
            Some(Event::Detached { handle, .. }) => drop(players.remove(&handle)),
            Some(Event::Message { handle, payload, .. }) => {
                let line =
                    str::from_utf8(&payload).ok().filter(|line| line.len() <= MAX_LINE_BYTES);
                let player =
                    players.get_mut(&handle).expect("a message comes between attach and detach");
                let obeyed = line
                    .ok_or("a line is up to 500 bytes of UTF-8")
                    .and_then(|line| player.obey(line, &mut batch));
                if let Err(problem) = obeyed {
                    batch.send(handle, Message::reliable(LINE, problem.as_bytes()));
                }
            }
            Some(Event::LinkUp { gateway, .. }) => eprintln!("linked to {gateway}"),
            Some(Event::LinkDown { retrying: false, .. }) => return,
            Some(Event::LinkDown { gateway, detail, .. }) => {
                eprintln!("no link to {gateway}: {detail}")
            }
            _ => {}
        }
        if let Err(error) = backend.flush(&mut batch) {
            eprintln!("{error}");
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [key_file, gateways @ ..] = &arguments[..] else {
        return Err("usage: chat LINK_KEY_FILE [GATEWAY]...".into());
    };
    let key = std::fs::read_to_string(key_file)
        .map_err(|error| format!("{key_file}: {error}"))?
        .parse()?;
    let gateways = if gateways.is_empty() { &["127.0.0.1:7401".into()] } else { gateways };
    serve(Backend::builder("chat").gateways(gateways).key(key).takeover(true).start()?, || true);
    Ok(())
}
