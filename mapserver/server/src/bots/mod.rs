//! Bots that play your game through a real gateway, for tests and load tests. `docs/game/bots.md` is
//! the guide.
//!
//! Write a [`Bot`], give it to [`App::bots`], and run the program's subcommand `bots`. All bots share
//! one thread, and each has ten turns a second.

mod command;
mod ground;
mod player;
mod report;
mod session;
mod tally;
mod team;
mod tokens;
mod walking;

use std::error::Error;
use std::fmt;

#[doc(hidden)]
pub use self::command::BotsCommand;
pub(crate) use self::command::RunBots;
pub use self::player::Player;
pub use self::tokens::{Claims, Token};
use crate::App;
use crate::messages::Refusal;

/// How one bot logs in and plays.
#[allow(async_fn_in_trait, reason = "bots never leave their thread, so no future has to be `Send`")]
pub trait Bot: 'static {
    /// The route in the bot's token that leads to the maps.
    const ROUTE: &'static str = "world";

    /// Makes the bot with this number. The first has 1, unless `--first` says otherwise.
    fn new(number: u32) -> Self;

    /// Returns the token that the bot logs in with. All tokens are fetched before the first login, so
    /// this may block.
    fn token(&self) -> Result<Token, Box<dyn Error + Send + Sync>>;

    /// Plays one round. The next begins in the turn after it ends, even if it has failed.
    ///
    /// A round may await only the methods of [`Player`], and every loop in it must await one of them.
    async fn play(&mut self, player: &mut Player) -> Result<(), Failure>;

    /// The character to create if the selection screen offers none. Otherwise the bot plays the first
    /// character on the list.
    fn new_character(number: u32) -> NewCharacter {
        // Many games allow only letters in a name, so each digit becomes one.
        let letter = |digit: u8| char::from(digit - b'0' + b'a');
        let letters: String = number.to_string().bytes().map(letter).collect();
        NewCharacter { name: format!("Bot{letters}"), class: String::new(), options: Vec::new() }
    }
}

/// What a bot chooses on the selection screen.
#[derive(Clone, Debug)]
pub struct NewCharacter {
    /// The name that players will see.
    pub name: String,
    /// One of the map's classes, or nothing for its default.
    pub class: String,
    /// Whatever else the game's rules let a player choose, in their own format.
    pub options: Vec<u8>,
}

/// Why a bot could not do something. The report counts the rounds that end with each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// The map has refused the request.
    Refused(Refusal),
    /// What the bot waited for has not come within its patience.
    NoAnswer,
    /// The bot is dead.
    Dead,
    /// No way leads there, or the map keeps putting the bot back.
    Blocked,
    /// The creature is out of view.
    Gone,
    /// A portal, the rules or a deploy has moved the bot while it walked.
    LeftMap,
    /// The catalog has no skill with this name, or no portal to this map.
    Unknown(String),
    /// A cause of the bot's own.
    Other(&'static str),
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => write!(out, "refused as {reason:?}"),
            Self::NoAnswer => out.write_str("no answer came"),
            Self::Dead => out.write_str("the bot was dead"),
            Self::Blocked => out.write_str("the way was blocked"),
            Self::Gone => out.write_str("the creature was gone"),
            Self::LeftMap => out.write_str("the bot left its map"),
            Self::Unknown(name) => write!(out, "the catalog has no {name:?}"),
            Self::Other(cause) => out.write_str(cause),
        }
    }
}

impl Error for Failure {}

impl<R> App<R> {
    /// Gives the program the subcommand `bots`, which runs bots of this type.
    pub fn bots<B: Bot>(mut self) -> Self {
        self.bots = Some(BotsCommand::run::<B>);
        self
    }
}
