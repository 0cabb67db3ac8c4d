//! Typed messages in the rules: the hook that receives them, and the calls that send them.

use std::cell::Cell;

use fangate_map_messages::typed::{self, ServerMessage};

use crate::{Actor, Address, SendError, ServiceContext};

/// Writes the `message` hook of an `impl Rules`, so that it decodes a
/// [`ClientMessage`](crate::messages::typed::ClientMessage) and gives it to a function of yours.
///
/// That function takes the creature's state, the [`Actor`] and the message, and returns `Result<(), Refusal>`.
/// Write `typed_messages!(self.receive)` for a method that takes `&self` before those.
#[macro_export]
macro_rules! typed_messages {
    (self.$method:ident) => {
        $crate::typed_messages!(@hook Self::$method);
    };
    (@hook $receive:expr) => {
        fn message(
            &self,
            state: &mut Self::State,
            player: &mut $crate::Actor,
            kind: u32,
            payload: &[u8],
        ) -> ::core::result::Result<(), $crate::messages::Refusal> {
            let request = $crate::messages::typed::decode_request(kind, payload)?;
            ($receive)(self, state, player, request)
        }
    };
    ($function:path) => {
        $crate::typed_messages!(@hook |_, state, player, request| $function(state, player, request));
    };
}

/// Lends out the payload of a message, in a buffer that the thread keeps.
fn with_payload<T>(message: &impl ServerMessage, send: impl FnOnce(&[u8]) -> T) -> T {
    thread_local! {
        static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    }
    let mut payload = BUFFER.take();
    typed::encode_into(message, &mut payload);
    let outcome = send(&payload);
    BUFFER.set(payload);
    outcome
}

impl Actor<'_, '_> {
    /// Like [`send`](Self::send), with a typed message.
    pub fn notify<M: ServerMessage>(&mut self, message: &M) {
        with_payload(message, |payload| self.send(M::KIND, payload));
    }

    /// Like [`publish`](Self::publish), with a typed message.
    pub fn notify_observers<M: ServerMessage>(&mut self, message: &M) {
        with_payload(message, |payload| self.publish(M::KIND, payload));
    }

    /// Like [`announce`](Self::announce), with a typed message.
    pub fn notify_channel<M: ServerMessage>(&mut self, channel: &str, message: &M) {
        with_payload(message, |payload| self.announce(channel, M::KIND, payload));
    }
}

impl ServiceContext<'_> {
    /// Like [`send`](Self::send), with a typed message.
    pub fn notify<M: ServerMessage>(
        &mut self,
        to: impl Into<Address>,
        message: &M,
    ) -> Result<(), SendError> {
        with_payload(message, |payload| self.send(to, M::KIND, payload))
    }

    /// Like [`announce`](Self::announce), with a typed message.
    pub fn notify_channel<M: ServerMessage>(&mut self, channel: &str, message: &M) {
        with_payload(message, |payload| self.announce(channel, M::KIND, payload));
    }
}
