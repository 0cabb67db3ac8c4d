//! What a swarm's bots send, and the count of what they hear and miss.

use std::collections::BTreeMap;

use fangate_map_messages::ToServer;

use crate::pool::Bot;

/// Sends for one bot.
pub struct Outbox<'a> {
    pub(crate) connection: &'a mut Bot,
    pub(crate) route: &'a str,
    pub(crate) payload: &'a mut Vec<u8>,
    pub(crate) totals: &'a mut Totals,
}

impl Outbox<'_> {
    /// A message that cannot be sent counts as lost.
    pub fn send(&mut self, message: ToServer) {
        let kind = message.encode(self.payload);
        if let Err(error) = self.connection.send(self.route, kind, self.payload) {
            self.totals.lose(1, error);
        }
    }

    /// Sends a message of the game's own, and counts it like [`send`](Self::send).
    pub fn send_bytes(&mut self, kind: u32, payload: &[u8]) {
        if let Err(error) = self.connection.send(self.route, kind, payload) {
            self.totals.lose(1, error);
        }
    }

    /// Whether the swarm's route has a backend. `None` if the bot is not logged in with that route.
    pub fn is_route_up(&self) -> Option<bool> {
        let routes = &self.connection.welcome()?.routes;
        routes.iter().find(|route| route.name == self.route).map(|route| route.up)
    }

    /// Counts a loss that the behaviour has found. While bots log in, that ends the swarm.
    pub fn lose(&mut self, cause: impl ToString) {
        self.totals.lose(1, cause);
    }
}

/// What the bots have received and lost.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// Messages received.
    pub deliveries: u64,
    /// The payload bytes of those messages.
    pub bytes: u64,
    /// Blows that bots landed, each counted by the bot that struck.
    pub hits: u64,
    /// Deaths of bots.
    pub deaths: u64,
    /// Lines of speech heard.
    pub lines: u64,
    /// Arrivals through portals.
    pub transfers: u64,
    /// Moves that the server corrected, respawns and vehicles included.
    pub corrections: u64,
    /// Gaps in a creature's events, messages out of place, pings without an answer, and bots that
    /// were cut off.
    pub lost: u64,
    /// A description of the first loss.
    pub first_loss: Option<String>,
    /// How often a bot that outlasts its map has lost it. A deploy and a crash look the same to a client.
    pub route_downs: u64,
    /// How often a connection or a route ended unasked, by cause.
    pub closes: BTreeMap<String, u64>,
}

impl Totals {
    pub(crate) fn count_close(&mut self, cause: String) {
        *self.closes.entry(cause).or_default() += 1;
    }

    pub(crate) fn lose(&mut self, count: u64, cause: impl ToString) {
        self.lost += count;
        self.first_loss.get_or_insert_with(|| cause.to_string());
    }
}
