//! The real map's traffic without its content, and what that owes to each player.

use anyhow::Result;
use fangate_wire::link::{Channel, Delivery, FromBackend, Handles, Message};
use hashbrown::HashMap;

use crate::map::{self, Traffic};
use crate::workload::TICKS_PER_SECOND;

/// The map runs for this long first, so that its players have spread out and its fights have begun.
const UNPLAYED_TICKS: u32 = 5 * TICKS_PER_SECOND;
/// Each payload starts with its message's number, so the few that are shorter grow to this.
pub(super) const NUMBER_BYTES: usize = 4;

/// A message, whose number is its place among all messages.
#[derive(Clone, Copy)]
pub(super) struct Recorded {
    pub(super) tick: u32,
    pub(super) kind: u32,
    pub(super) bytes: usize,
    pub(super) delivery: Delivery,
    pub(super) wait_ms: u8,
}

pub(super) enum Command {
    Send {
        player: u32,
        message: u32,
    },
    Publish {
        channel: u32,
        except: Option<u32>,
        message: u32,
    },
    /// `event` is the message that this makes urgent for the player, if it makes any.
    Hurry {
        player: u32,
        event: Option<u32>,
    },
    Join {
        channel: u32,
        players: Vec<u32>,
    },
    Leave {
        channel: u32,
        players: Vec<u32>,
    },
    /// A channel closes, and `players` were its members.
    Close {
        channel: u32,
        players: Vec<u32>,
    },
}

pub(super) struct Input {
    pub(super) player: u32,
    pub(super) kind: u32,
    pub(super) bytes: usize,
}

#[derive(Default)]
pub(super) struct Tick {
    pub(super) inputs: Vec<Input>,
    pub(super) commands: Vec<Command>,
}

/// A message that a player must get.
#[derive(Clone, Copy)]
pub(super) struct Owed {
    pub(super) message: u32,
    /// Whether the message has no wait, or is an event that concerns this player.
    pub(super) is_urgent: bool,
}

#[derive(Default)]
pub(super) struct Recording {
    pub(super) ticks: Vec<Tick>,
    pub(super) messages: Vec<Recorded>,
    /// Each channel's members at the start. The lowest channel numbers are left free, so that each
    /// player can have a channel with its own number.
    pub(super) first_members: Vec<Vec<u32>>,
    /// The messages that each player must get, in order.
    pub(super) owed: Vec<Vec<Owed>>,
}

impl Recording {
    pub(super) fn make(players: u32, ticks: u32) -> Result<Self> {
        let mut recorder = Recorder::new(players, UNPLAYED_TICKS);
        map::record(players, UNPLAYED_TICKS + ticks, |traffic| recorder.note(traffic))?;
        Ok(recorder.recording)
    }

    pub(super) fn players(&self) -> usize {
        self.owed.len()
    }

    /// Appends the payload that stands for a message.
    pub(super) fn write_payload(&self, message: u32, out: &mut Vec<u8>) {
        let end = out.len() + self.messages[message as usize].bytes;
        out.extend_from_slice(&message.to_le_bytes());
        out.resize(end, 0);
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.ticks.iter().flat_map(|tick| &tick.inputs)
    }
}

struct Recorder {
    recording: Recording,
    ticks_to_skip: u32,
    /// The recording's number for each of the map's channels, private or named.
    channels: HashMap<String, u32>,
    members: Vec<Vec<u32>>,
    /// By player: where the latest event of this tick is among what it is owed.
    latest_events: Vec<Option<usize>>,
}

impl Recorder {
    fn new(players: u32, ticks_to_skip: u32) -> Self {
        let players = players as usize;
        Self {
            recording: Recording { owed: vec![Vec::new(); players], ..Recording::default() },
            ticks_to_skip,
            channels: HashMap::new(),
            members: vec![Vec::new(); players],
            latest_events: vec![None; players],
        }
    }

    fn note(&mut self, traffic: Traffic<'_>) {
        match traffic {
            Traffic::Tick if self.ticks_to_skip > 0 => self.ticks_to_skip -= 1,
            Traffic::Tick => {
                if self.recording.ticks.is_empty() {
                    self.recording.first_members = self.members.clone();
                }
                self.recording.ticks.push(Tick::default());
                self.latest_events.fill(None);
            }
            Traffic::Input { player, kind, bytes } => {
                if let Some(tick) = self.recording.ticks.last_mut() {
                    tick.inputs.push(Input { player, kind, bytes });
                }
            }
            Traffic::Command(command) => self.note_command(command),
        }
    }

    /// Until the first tick that is played, only the memberships matter.
    fn note_command(&mut self, command: FromBackend<'_>) {
        match command {
            FromBackend::Join { channel, handles } => {
                let channel = self.number_of(channel);
                let players = players_of(handles);
                self.members[channel as usize].extend(&players);
                self.add(Command::Join { channel, players });
            }
            FromBackend::Leave { channel, handles } => {
                let channel = self.number_of(channel);
                let players = players_of(handles);
                self.members[channel as usize].retain(|member| !players.contains(member));
                self.add(Command::Leave { channel, players });
            }
            FromBackend::CloseChannel(channel) => {
                let channel = self.number_of(channel);
                let players = std::mem::take(&mut self.members[channel as usize]);
                self.add(Command::Close { channel, players });
            }
            _ if self.recording.ticks.is_empty() => {}
            FromBackend::Send { handle, message } => {
                let player = player_of(handle);
                let owed = self.add_message(message);
                self.recording.owed[player as usize].push(owed);
                self.add(Command::Send { player, message: owed.message });
            }
            FromBackend::Publish { channel, except, message } => {
                self.note_publish(channel, except.map(player_of), message);
            }
            FromBackend::Hurry { handles } => {
                for player in players_of(handles) {
                    let event = self.latest_events[player as usize].take().map(|index| {
                        let owed = &mut self.recording.owed[player as usize][index];
                        owed.is_urgent = true;
                        owed.message
                    });
                    self.add(Command::Hurry { player, event });
                }
            }
            other => panic!("this map never sends {other:?}"),
        }
    }

    fn note_publish(&mut self, channel: Channel<'_>, except: Option<u32>, message: Message<'_>) {
        let channel = self.number_of(channel);
        let owed = self.add_message(message);
        let is_event = message.delivery == Delivery::Reliable && !owed.is_urgent;
        for &player in self.members[channel as usize].iter().filter(|&&it| Some(it) != except) {
            let list = &mut self.recording.owed[player as usize];
            if is_event {
                self.latest_events[player as usize] = Some(list.len());
            }
            list.push(owed);
        }
        self.add(Command::Publish { channel, except, message: owed.message });
    }

    fn add_message(&mut self, message: Message<'_>) -> Owed {
        let messages = &mut self.recording.messages;
        messages.push(Recorded {
            tick: self.recording.ticks.len() as u32 - 1,
            kind: message.kind,
            bytes: message.payload.len().max(NUMBER_BYTES),
            delivery: message.delivery,
            wait_ms: message.wait_ms,
        });
        Owed { message: messages.len() as u32 - 1, is_urgent: message.wait_ms == 0 }
    }

    fn add(&mut self, command: Command) {
        if let Some(tick) = self.recording.ticks.last_mut() {
            tick.commands.push(command);
        }
    }

    fn number_of(&mut self, channel: Channel<'_>) -> u32 {
        *self.channels.entry(format!("{channel:?}")).or_insert_with(|| {
            self.members.push(Vec::new());
            self.members.len() as u32 - 1
        })
    }
}

fn player_of(handle: u64) -> u32 {
    handle as u32 - 1
}

fn players_of(handles: Handles<'_>) -> Vec<u32> {
    handles.map(player_of).collect()
}
