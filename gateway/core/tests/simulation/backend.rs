//! A backend that gives random commands, notes what they owe to whom, and checks what it hears.

mod last_values;
mod presence;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fangate_wire::Reason;
use fangate_wire::link::{self, Cause, Channel, Delivery, FromBackend, Message, ToBackend};
use fastrand::Rng;

use self::last_values::KeptValue;
use self::presence::Watch;
use crate::model::{Attachment, GREETING, Model, OWED, WHISPER, numbers, payload};
use crate::network::Peer;

pub const NAMES: [&str; 3] = ["chat", "oman", "basra"];
pub const USERS: usize = 8;
const CHANNELS: usize = 4;

pub struct Backend {
    pub link: usize,
    pub name: usize,
    pub peer: Peer,
    pub is_welcome: bool,
    pub closed: Option<Reason>,
    /// By handle: the attachment in the model, and its user.
    pub attached: BTreeMap<u64, (usize, String)>,
    /// By handle: whether it has been accepted.
    pub offers: BTreeMap<u64, bool>,
    pub transferring: BTreeSet<u64>,
    away: BTreeSet<u64>,
    /// For each probe, how many echoes have come.
    echoes: Vec<u32>,
    /// Commands go to dead handles too.
    every_handle: Vec<u64>,
    members: [BTreeSet<u64>; CHANNELS],
    /// What each channel keeps, oldest first.
    kept_values: [Vec<KeptValue>; CHANNELS],
    /// What each channel has ever kept.
    sent_values: [Vec<KeptValue>; CHANNELS],
    pub watches: BTreeMap<u64, Watch>,
    frames: Vec<u8>,
}

impl Backend {
    pub fn new(link: usize, name: usize, peer: Peer) -> Self {
        let (attached, offers, transferring, every_handle, members, frames) = Default::default();
        Self {
            link,
            name,
            peer,
            is_welcome: false,
            closed: None,
            attached,
            offers,
            transferring,
            away: BTreeSet::new(),
            echoes: Vec::new(),
            every_handle,
            members,
            kept_values: Default::default(),
            sent_values: Default::default(),
            watches: BTreeMap::new(),
            frames,
        }
    }

    pub fn route(&self) -> usize {
        self.name.min(1)
    }

    fn asks_for_lag(&self) -> bool {
        self.name != 0
    }

    pub fn say(&mut self, command: FromBackend<'_>) {
        command.encode(&mut self.frames);
    }

    pub fn flush(&mut self) {
        self.peer.write(&std::mem::take(&mut self.frames));
    }

    pub fn read(&mut self, most: usize, model: &mut Model) {
        for frame in self.peer.read(most) {
            assert_eq!(self.closed, None, "a frame came after the close");
            match ToBackend::decode(&frame).unwrap() {
                ToBackend::Welcome { .. } => self.is_welcome = true,
                ToBackend::Close(close) => self.closed = Some(close.reason),
                ToBackend::Attached(client) => self.attach(client, model),
                ToBackend::Message { handle, payload, .. } => {
                    self.hear(handle, numbers(payload), model)
                }
                ToBackend::Away { handle } => {
                    assert!(self.attached.contains_key(&handle), "away without an attach");
                    assert!(self.away.insert(handle), "away twice");
                }
                ToBackend::Back { handle, .. } => assert!(self.away.remove(&handle), "never away"),
                ToBackend::Lag { handle, .. } => {
                    assert!(self.asks_for_lag(), "lag was reported unasked");
                    assert!(self.attached.contains_key(&handle), "lag without an attach");
                    assert!(!self.away.contains(&handle), "lag of a client that is away");
                }
                ToBackend::Echo { probe, parts } => {
                    self.echoes[probe as usize] += 1;
                    assert!(self.echoes[probe as usize] <= parts, "an echo was doubled");
                }
                ToBackend::Detached { handle, reason } => {
                    assert!(self.attached.remove(&handle).is_some(), "a detach without an attach");
                    assert!(self.transferring.remove(&handle) || reason != Reason::TRANSFERRED);
                }
                ToBackend::TransferOffered(offer) => {
                    assert_eq!(offer.state, offer.data.as_bytes());
                    self.take_new_handle(offer.handle);
                    self.offers.insert(offer.handle, false);
                }
                // It may cross a refusal.
                ToBackend::TransferCancelled { handle } => drop(self.offers.remove(&handle)),
                ToBackend::TransferFailed { handle, .. } => {
                    assert!(self.transferring.remove(&handle))
                }
                other => self.hear_of_presence(other),
            }
        }
        self.flush();
    }

    fn take_new_handle(&mut self, handle: u64) {
        assert!(handle != 0 && !self.every_handle.contains(&handle), "a handle was reused");
        self.every_handle.push(handle);
    }

    fn attach(&mut self, client: link::Attachment<'_>, model: &mut Model) {
        if client.cause == Cause::Transfer {
            assert_eq!(
                (self.offers.remove(&client.handle), client.state),
                (Some(true), client.data.as_bytes())
            );
        } else {
            self.take_new_handle(client.handle);
        }
        assert!(
            self.attached.values().all(|(_, user)| user != client.user),
            "a user is attached twice"
        );
        let index = model.attachments.len();
        let (owed, reached, owed_before_transfer, skipped_latest, last_heard) = Default::default();
        let (link, number) = (self.link, client.data.parse().unwrap());
        model.attachments.push(Attachment {
            client: number,
            link,
            owed,
            reached,
            owed_before_transfer,
            skipped_latest,
            first_heard: None,
            last_heard,
            first_written: None,
        });
        self.attached.insert(client.handle, (index, client.user.into()));
        let greeting = payload([link, self.route(), index], 0);
        self.say(FromBackend::Send {
            handle: client.handle,
            message: Message::reliable(GREETING, &greeting),
        });
    }

    fn hear(&mut self, handle: u64, [client, route, number]: [usize; 3], model: &mut Model) {
        let attachment = &mut model.attachments
            [self.attached.get(&handle).expect("a message without an attach").0];
        assert_eq!(
            (client, route),
            (attachment.client, self.route()),
            "a client's message was misdelivered"
        );
        assert!(
            attachment.last_heard.replace(number).is_none_or(|last| last + 1 == number),
            "a gap or a reordering"
        );
        attachment.first_heard.get_or_insert(number);
        assert!(model.heard.insert([client, route, number]), "a client's message was doubled");
    }

    /// Handles that it has only been offered are left out: they come alive at a moment that it cannot know.
    fn some_handles(&self, most: usize, rng: &mut Rng) -> Vec<u64> {
        let recent = self.every_handle.iter().rev().take(3).chain(self.attached.keys()).copied();
        rng.choose_multiple(
            recent.filter(|handle| !self.offers.contains_key(handle)).collect::<BTreeSet<_>>(),
            most,
        )
    }

    pub fn command(&mut self, rng: &mut Rng, model: &mut Model) {
        let (index, handles) = (rng.usize(..CHANNELS), self.some_handles(rng.usize(1..6), rng));
        // A name of this link's own keeps the model simple. Whispers cover the shared ones.
        let name = format!("{}/{index}", self.link);
        let channel =
            if index % 2 == 0 { Channel::Private(index as u64) } else { Channel::Named(&name) };
        match rng.u8(..100) {
            0..15 => {
                for &handle in &handles {
                    if self.members[index].insert(handle) {
                        self.owe_values(handle, &self.kept_values[index], model);
                    }
                }
                self.say(FromBackend::Join { channel, handles: handles[..].into() });
            }
            15..22 => {
                self.members[index].retain(|member| !handles.contains(member));
                self.say(FromBackend::Leave { channel, handles: handles[..].into() });
            }
            22 => {
                self.members[index].clear();
                self.say(FromBackend::CloseChannel(channel));
            }
            23..27 => self.whisper(rng, model),
            27..30 => self.say(FromBackend::Hurry { handles: handles[..].into() }),
            30..55 => self.owe(&handles, rng, model, |message| match handles[..] {
                [handle] => FromBackend::Send { handle, message }.encoded(),
                _ => FromBackend::Multicast { handles: handles[..].into(), message }.encoded(),
            }),
            99 if self.asks_for_lag() => {
                self.say(FromBackend::Probe { probe: self.echoes.len() as u64 });
                self.echoes.push(0);
            }
            55..57 => self.change_a_watch(rng, model),
            57..65 if matches!(channel, Channel::Named(_)) => {
                self.change_a_value(index, rng, model)
            }
            _ => {
                let except = handles.first().copied().filter(|_| rng.u8(..4) == 0);
                let members: Vec<_> = self.members[index]
                    .iter()
                    .copied()
                    .filter(|&member| Some(member) != except)
                    .collect();
                for _ in 0..rng.usize(1..4) {
                    self.owe(&members, rng, model, |message| {
                        FromBackend::Publish { channel, except, message }.encoded()
                    });
                }
            }
        }
    }

    fn owe(
        &mut self,
        handles: &[u64],
        rng: &mut Rng,
        model: &mut Model,
        command: impl FnOnce(Message<'_>) -> Vec<u8>,
    ) {
        let delivery = match rng.u8(..10) {
            0..2 => Delivery::Droppable,
            2..4 => Delivery::Latest(rng.u64(..3)),
            _ => Delivery::Reliable,
        };
        model.next_message += 1;
        for (attachment, _) in handles.iter().filter_map(|handle| self.attached.get(handle)) {
            model.attachments[*attachment].owed.push((model.next_message, delivery));
        }
        let padding = match rng.u16(..1500) {
            0 => 70_000,
            // Too long for a lane, so that sessions keep one copy between them.
            1..30 => 3000,
            _ => rng.usize(..60),
        };
        let payload = payload([self.link, self.route(), model.next_message], padding);
        // Most may wait, or those that may not would seldom leave a wait to run out.
        let wait = Duration::from_millis([0, 3, 36, 36, rng.u64(..256)][rng.usize(..5)]);
        self.frames.extend(command(Message::new(OWED, &payload, delivery).may_wait(wait)));
    }

    fn whisper(&mut self, rng: &mut Rng, model: &mut Model) {
        model.next_message += 1;
        let user = rng.usize(..USERS);
        let (name, payload) =
            (format!("user/{user}"), payload([self.link, user, model.next_message], 0));
        self.say(FromBackend::Publish {
            channel: Channel::Named(&name),
            except: None,
            message: Message::reliable(WHISPER, &payload),
        });
    }

    pub fn kick(&mut self, rng: &mut Rng) {
        let (reason, detail) = (Reason::KICKED, "");
        match self.some_handles(1, rng)[..] {
            [handle] if rng.bool() => self.say(FromBackend::Kick { handle, reason, detail }),
            _ => self.say(FromBackend::KickUser {
                user: &rng.usize(..USERS).to_string(),
                reason,
                detail,
            }),
        }
    }

    pub fn transfer(&mut self, rng: &mut Rng, model: &mut Model) {
        if let Some((&handle, &(index, ref user))) = rng.choice(&self.attached)
            && self.route() == 1
            && self.transferring.insert(handle)
        {
            let attachment = &mut model.attachments[index];
            attachment.owed_before_transfer = attachment.owed.len();
            model.transfers_asked.insert((user.clone(), model.token_maps[&attachment.client]));
            let state = attachment.client.to_string();
            self.say(FromBackend::Transfer {
                handle,
                address: NAMES[3 - self.name],
                state: state.as_bytes(),
            });
        }
    }

    pub fn answer_an_offer(&mut self, rng: &mut Rng) {
        let Some((&handle, accepted)) = self.offers.iter_mut().find(|(_, accepted)| !**accepted)
        else {
            return;
        };
        if rng.u8(..4) > 0 {
            *accepted = true;
            self.say(FromBackend::AcceptTransfer { handle });
        } else {
            self.offers.remove(&handle);
            self.say(FromBackend::RefuseTransfer { handle, detail: "" });
        }
    }
}

pub trait Encoded {
    fn encoded(self) -> Vec<u8>;
}

impl Encoded for FromBackend<'_> {
    fn encoded(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes);
        bytes
    }
}
