//! Hands a client's messages to its character's worker, and kicks a client that abuses them.

use std::time::Duration;

use fangate_backend::{Bytes, Handle};
use fangate_map_messages::{TICKS_PER_SECOND, ToServer};

use super::flood::MAX_UNREPORTED_OUTAGE;
use super::{CharacterRegistry, kick};
use crate::content::ticks;
use crate::prefetch::prefetch;
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::client_message::ClientMessage;
use crate::task::kinds::PlayerTask;

const MAX_MALFORMED: u8 = 10;

impl CharacterRegistry {
    /// Loads what [`Self::receive`] needs of a client into the processor's cache. In a tight loop over
    /// many clients, the processor waits for them together.
    #[inline]
    pub fn prefetch_client(&self, handle: Handle) {
        if let Some(client) = self.clients.get(&handle) {
            prefetch(client);
        }
    }

    #[inline]
    pub(super) fn receive(
        &mut self,
        handle: Handle,
        kind: u32,
        payload: Bytes,
        dispatcher: &mut Dispatcher,
    ) {
        let Some(client) = self.clients.get_mut(&handle).filter(|it| !it.kicked) else {
            self.hold_early(handle, kind, &payload, dispatcher);
            return;
        };
        dispatcher.stats.messages += 1;
        let tick = dispatcher.stats.ticks + dispatcher.stats.ticks_lost;
        if let Some(silent_ticks) = client.allowance.note_message(tick, kind == ToServer::PING) {
            dispatcher.post(client.id, back_after(silent_ticks));
        }
        if !client.allowance.take(tick) {
            client.kicked = true;
            kick(handle, "too many game messages at once", dispatcher);
            return;
        }
        dispatcher.post(client.id, PlayerTask::Message(ClientMessage::new(kind, payload)));
    }

    pub(super) fn note_away(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        if let Some(client) = self.clients.get(&handle) {
            dispatcher.post(client.id, PlayerTask::Away);
        }
    }

    pub(super) fn note_back(
        &mut self,
        handle: Handle,
        silence: Duration,
        dispatcher: &mut Dispatcher,
    ) {
        if let Some(login) = self.waiting.by_handle.get_mut(&handle) {
            login.silence += silence;
        }
        let Some(client) = self.clients.get_mut(&handle) else { return };
        let tick = dispatcher.stats.ticks + dispatcher.stats.ticks_lost;
        let silent_ticks = client.allowance.forgive_silence(tick, ticks(silence).into());
        dispatcher.post(client.id, back_after(silent_ticks));
    }

    /// Treats a reattachment as the end of a long outage. A client that resumed just before its route
    /// came up here sends the moves of its outage again, and the gateway does not report that outage to a
    /// later attachment. A client cannot abuse this, since it cannot cause a reattachment.
    pub(super) fn note_reattached(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        self.note_back(handle, MAX_UNREPORTED_OUTAGE, dispatcher);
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

fn back_after(silent_ticks: u64) -> PlayerTask {
    PlayerTask::Back(silent_ticks as f32 / TICKS_PER_SECOND as f32)
}
