//! The rules that the maps of `store` run. Gold only ever changes hands.

use fangate_map::messages::Refusal;
use fangate_map::{Actor, Arrival, Commit, Departure, Mail, Rules, Settled, Share};

/// From a bot: pays the user whom the payload names.
pub(super) const PAY: u32 = 100;
/// From a bot: goes to the map that the payload names.
pub(super) const TRAVEL: u32 = 101;
/// To a bot: a commit of its own has happened.
pub(super) const PAID: u32 = 102;
/// To a bot: it has a character.
pub(super) const ENTERED: u32 = 103;
/// To a bot: its character has come back from a save that was not the last of its stay.
pub(super) const ROLLED_BACK: u32 = 104;
pub(super) const FIRST_GOLD: u64 = 1000;
const PRICE: u64 = 7;
/// A record is as long as one with a small inventory.
const RECORD_BYTES: usize = 256;

pub(crate) struct Market;

pub(crate) struct Purse {
    pub gold: u64,
    /// Its payments that have happened.
    pub payments: u64,
    /// It is false only in the last save of a stay, which no commit makes.
    is_in_play: bool,
}

impl Default for Purse {
    fn default() -> Self {
        Self { gold: FIRST_GOLD, payments: 0, is_in_play: false }
    }
}

struct Payer;
struct Payee;

impl Share<Purse> for Payer {
    fn take(&self, purse: &mut Purse) -> bool {
        let can_pay = purse.gold >= PRICE;
        if can_pay {
            purse.gold -= PRICE;
        }
        can_pay
    }

    fn give(&self, purse: &mut Purse) {
        purse.payments += 1;
    }

    fn refund(&self, purse: &mut Purse) {
        purse.gold += PRICE;
    }
}

impl Share<Purse> for Payee {
    fn take(&self, _: &mut Purse) -> bool {
        true
    }

    fn give(&self, purse: &mut Purse) {
        purse.gold += PRICE;
    }

    fn refund(&self, _: &mut Purse) {}
}

impl Rules for Market {
    type State = Purse;

    fn enter(&self, purse: &mut Purse, bot: &mut Actor, arrival: Arrival) {
        if purse.is_in_play && arrival == Arrival::Restored {
            bot.send(ROLLED_BACK, &[]);
        }
        purse.is_in_play = true;
        bot.send(ENTERED, bot.catalog().map.as_bytes());
    }

    fn transfer(&self, purse: &mut Purse, _: &mut Actor, to: &str) -> Option<String> {
        purse.is_in_play = false;
        Some(to.into())
    }

    fn transfer_failed(&self, purse: &mut Purse, _: &mut Actor) {
        purse.is_in_play = true;
    }

    fn leave(&self, purse: &mut Purse, _: &mut Actor, _: Departure) {
        purse.is_in_play = false;
    }

    fn message(
        &self,
        _: &mut Purse,
        bot: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        let name = str::from_utf8(payload).or(Err(Refusal::Malformed))?;
        if kind == TRAVEL {
            return bot.transfer(name, None);
        }
        let user = bot.user().unwrap_or_default();
        bot.commit(Commit::new(user).user(user, Payer).user(name, Payee)).or(Err(Refusal::TooSoon))
    }

    fn mail(&self, _: &mut Purse, bot: &mut Actor, mail: Mail) -> Result<(), Mail> {
        let settled = mail.open::<Settled>()?;
        if settled.outcome.is_ok() && bot.user() == Some(&settled.memo) {
            bot.send(PAID, &[]);
        }
        Ok(())
    }

    fn save(&self, purse: &Purse) -> Vec<u8> {
        let mut saved = [purse.gold.to_le_bytes(), purse.payments.to_le_bytes()].concat();
        saved.push(purse.is_in_play.into());
        saved.resize(RECORD_BYTES, 0);
        saved
    }

    fn load(&self, saved: &[u8]) -> Option<Purse> {
        let &[gold, payments, ..] = saved.as_chunks().0 else { return None };
        let is_in_play = *saved.get(gold.len() + payments.len())? == 1;
        Some(Purse {
            gold: u64::from_le_bytes(gold),
            payments: u64::from_le_bytes(payments),
            is_in_play,
        })
    }
}
