//! The game's own messages. `game types` generates the client's side of them, and `docs/game/messages.md`
//! says what may change once a client has shipped.

use fangate_map::messages::GhostId;
use fangate_map::{
    Actor, Address, ClientMessage, LookupError, SendError, ServerMessage, ServiceContext,
};
use serde::{Deserialize, Serialize};

use crate::{Goods, Hero, Parcel};

/// From a client.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Takes what is in this loot bag.
    PickUp(GhostId),
    /// Uses up an item that heals.
    Drink(String),
    /// Asks a vendor nearby what it sells.
    Prices,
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
    /// Sends a parcel.
    Mail {
        /// The name of any character.
        to: String,
        /// What the player writes.
        text: String,
        /// What it gives.
        goods: Goods,
    },
    /// Founds a guild with this name.
    FoundGuild(String),
    /// Invites the character with this name.
    InviteToGuild(String),
    /// Follows the invitation of the guild with this name.
    JoinGuild(String),
    /// Leaves the guild. The last member gets its bank.
    LeaveGuild,
    /// As the leader, removes the member with this name.
    Expel(String),
    /// Says a line to the guild.
    GuildSay(String),
    /// Puts goods into the guild's bank.
    Deposit(Goods),
    /// Takes goods out of it.
    Withdraw(Goods),
    /// Adds the player of the character with this name to the friends.
    Befriend(String),
    /// Removes the friend that was added under this name.
    Unfriend(String),
    /// Offers items in the auction house for a day.
    Auction {
        /// Which item.
        item: String,
        /// How many of it.
        count: u64,
        /// The gold for all of them.
        price: u64,
    },
    /// Asks for the next 50 lots whose numbers are above this one.
    Browse(u64),
    /// Buys a lot.
    BuyLot {
        /// Its number.
        lot: u64,
        /// Its price.
        price: u64,
    },
    /// Asks for the ten most experienced heroes, and the player's own rank.
    Ranks,
    /// Asks for the level of the character with this name.
    Inspect(String),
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
    /// The gold that the vendor asks for each item.
    Prices(Goods),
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
    /// A parcel has come, and its goods are in the inventory.
    Parcel(Parcel),
    /// One of the player's own has come back, and so have its goods.
    ParcelReturned(Parcel),
    /// The guild with this name invites the player.
    GuildInvitation(String),
    /// Its guild: on entering, when the members change, and after a visit to the bank.
    Guild {
        /// The guild's name.
        name: String,
        /// The members' names. The first is the leader's.
        members: Vec<String>,
        /// What is in the bank.
        bank: Goods,
    },
    /// A member has said a line.
    GuildChat {
        /// The member's name.
        from: String,
        /// The line.
        text: String,
    },
    /// Where a friend is: on entering, and after each change.
    Friend {
        /// The name under which it was added.
        name: String,
        /// Its map. `None` if it is offline.
        place: Option<String>,
    },
    /// The auction house has taken the player's lot.
    Listed(Lot),
    /// A page of the auction house.
    Lots(Vec<Lot>),
    /// The most experienced heroes.
    Top(Vec<RankLine>),
    /// The player's place among all heroes. `None` before its first kill.
    OwnRank(Option<u64>),
    /// Another hero, as it was last saved.
    Profile {
        /// Its name.
        name: String,
        /// Its level.
        level: u32,
    },
    /// A request about parties, mail, guilds, friends, auctions or ranks has failed, and any goods are back.
    Failed(Failure),
}

/// Something that is for sale in the auction house.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lot {
    /// No other lot has had it.
    pub number: u64,
    /// Which item.
    pub item: String,
    /// How many of it.
    pub count: u64,
    /// The gold for all of them.
    pub price: u64,
}

/// A line of the ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankLine {
    /// The best hero has 1. Heroes with equal experience share a rank.
    pub rank: u64,
    /// The hero's name, if it has one of its own.
    pub name: Option<String>,
    /// Its experience.
    pub experience: i64,
}

/// Why a request has failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// No character has that name.
    NoSuchCharacter,
    /// Nothing can have that name.
    BadName,
    /// The hero lacks the goods.
    NotEnough,
    /// The guild or the auction house has refused, or the hero's membership rules it out.
    NotAllowed,
    /// The list of friends is full.
    Full,
    /// The store is down, or too many of the player's requests wait for it.
    TryLater,
}

impl From<SendError> for Failure {
    fn from(_: SendError) -> Self {
        Self::TryLater
    }
}

impl From<LookupError> for Failure {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::NoSuchCharacter => Self::NoSuchCharacter,
            LookupError::BadName => Self::BadName,
            _ => Self::TryLater,
        }
    }
}

impl ClientMessage for Request {
    const MAX_BYTES: usize = 1024;
}

impl ServerMessage for Notice {}

impl Notice {
    pub(crate) fn send(&self, player: &mut Actor) {
        player.notify(self);
    }

    /// Sends it from a service to a player's client in any process. One who is offline misses it.
    pub(crate) fn send_to(&self, cx: &mut ServiceContext, player: &Address) {
        // A notice carries no goods, so one that is refused at a limit costs nothing.
        let _ = cx.notify(player, self);
    }
}
