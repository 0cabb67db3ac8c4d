//! The game's own messages. They are JSON, which any client can read.

use fangate_map::Actor;
use fangate_map::messages::GhostId;
use serde::{Deserialize, Serialize};

use crate::{Goods, Hero};

/// The kind of every [`Request`].
pub const REQUEST: u32 = 100;
/// The kind of every [`Notice`].
pub const NOTICE: u32 = 101;
const MAX_REQUEST_BYTES: usize = 1024;

/// From a client.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Takes what is in this loot bag.
    PickUp(GhostId),
    /// Uses up an item that heals.
    Drink(String),
    /// Buys an item from a vendor nearby.
    Buy(String),
    /// Sells one, for half its price.
    Sell(String),
    /// Proposes a trade.
    Offer {
        /// The other user.
        to: String,
        /// What this player gives.
        give: Goods,
        /// What it wants for that.
        want: Goods,
    },
    /// Agrees to an offer. It repeats the terms, so that they cannot be swapped at the last moment.
    Accept(Offer),
    /// Asks a user into the player's party.
    Invite(String),
    /// Follows this user's invitation.
    Join(String),
    /// Leaves the party.
    LeaveParty,
}

/// A trade, as its proposer sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// The proposer's user.
    pub from: String,
    /// What the proposer gives.
    pub give: Goods,
    /// What the proposer gets.
    pub want: Goods,
}

/// To a client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// Its hero, on entering and after each change.
    Hero(Hero),
    /// Somebody proposes a trade.
    Offered(Offer),
    /// A trade has happened, for good.
    Traded,
    /// It has not, for this reason.
    TradeFailed(String),
    /// This user invites the player.
    Invited(String),
    /// The members of its party. Empty if it has none.
    Party(Vec<String>),
}

impl Request {
    pub(crate) fn decode(kind: u32, payload: &[u8]) -> Option<Self> {
        let is_request = kind == REQUEST && payload.len() <= MAX_REQUEST_BYTES;
        is_request.then(|| serde_json::from_slice(payload).ok())?
    }
}

impl Notice {
    pub(crate) fn send(&self, player: &mut Actor) {
        player.send(NOTICE, &serde_json::to_vec(self).expect("a notice is plain data"));
    }
}
