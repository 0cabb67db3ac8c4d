//! Turns a client's messages into tasks for its character, and kicks a client that abuses them.

use fangate_backend::{Bytes, Handle, Message};
use fangate_map_messages::{FIRST_GAME_KIND, Refusal, ToClient, ToServer};

use super::{CharacterRegistry, kick};
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::kinds::PlayerTask;

const MAX_MALFORMED: u8 = 10;

impl CharacterRegistry {
    #[inline]
    pub(super) fn receive(
        &mut self,
        handle: Handle,
        kind: u32,
        payload: Bytes,
        dispatcher: &mut Dispatcher,
    ) {
        let Some(client) = self.clients.get_mut(&handle).filter(|it| !it.kicked) else { return };
        dispatcher.stats.messages += 1;
        if !client.allowance.take(dispatcher.stats.ticks + dispatcher.stats.ticks_lost) {
            client.kicked = true;
            kick(handle, "too many game messages at once", dispatcher);
            return;
        }
        if let Some(task) = parse(kind, payload) {
            dispatcher.post(client.id, task);
            return;
        }
        let payload = &mut Vec::new();
        let kind = ToClient::refused(kind, Refusal::Malformed).encode(payload);
        dispatcher.commands.send(handle, Message::reliable(kind, payload));
        self.count_malformed(handle, dispatcher);
    }

    pub fn count_malformed(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        let Some(client) = self.clients.get_mut(&handle).filter(|it| !it.kicked) else { return };
        dispatcher.stats.malformed += 1;
        client.malformed += 1;
        if client.malformed == MAX_MALFORMED {
            client.kicked = true;
            kick(handle, "too many malformed game messages", dispatcher);
        }
    }
}

#[inline]
fn parse(kind: u32, payload: Bytes) -> Option<PlayerTask> {
    if kind >= FIRST_GAME_KIND {
        return Some(PlayerTask::Custom { kind, payload: Box::new(payload) });
    }
    Some(match ToServer::decode(kind, &payload).ok()? {
        ToServer::Move { epoch, motion } => PlayerTask::Move { epoch, motion },
        ToServer::Cast { skill, aim } => PlayerTask::Cast { skill, aim },
        ToServer::Say(text) => PlayerTask::Say(text.into()),
        ToServer::Use(usage) => PlayerTask::Use(usage),
        ToServer::Ping(nonce) => PlayerTask::Ping(nonce),
        ToServer::GetCatalog => PlayerTask::GetCatalog,
        _ => return None,
    })
}
