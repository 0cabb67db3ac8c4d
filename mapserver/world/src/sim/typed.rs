//! Typed messages in tests.

use fangate_backend::Handle;
use fangate_map_messages::typed::{self, ClientMessage, ServerMessage};

use super::{Client, Stage};

impl Stage {
    /// Sends a typed message of the game.
    pub fn request<M: ClientMessage>(&mut self, handle: Handle, message: &M) {
        self.send_raw(handle, M::KIND, &typed::encode(message));
    }
}

impl Client {
    /// The game's typed messages among those received.
    ///
    /// # Panics
    /// If one of them is no `M`.
    pub fn notices<M: ServerMessage>(&self) -> Vec<M> {
        let payloads = self.received.iter().filter(|(kind, _)| *kind == M::KIND);
        payloads.map(|(_, it)| typed::decode(it).expect("the rules send this type")).collect()
    }
}
