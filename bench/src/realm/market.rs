//! The rules that the maps of `realm` run. Gold only ever changes hands.

use fangate_map::messages::Refusal;
use fangate_map::{
    Actor, Address, Arrival, Commit, Departure, Mail, Rank, Reply, Rules, Services, Settled, Share,
};

use super::messages::{
    ANSWERED, ENTERED, PAID, PAY, REQUEST, ROLLED_BACK, Request, TRAVEL, answer, parse,
};
use super::services::{GUILD, Gold, Guild, PARTY, PRICE, Party, ToParty, Withdraw};
use super::tally::{Count, Tally};

pub(super) const FIRST_GOLD: u64 = 1000;
pub(super) const GUILD_SIZE: usize = 50;
const PARTY_SIZE: usize = 5;
const BOARD: &str = "gold";
/// A record is as long as one with a small inventory.
const RECORD_BYTES: usize = 256;

pub(super) fn user(bot: usize) -> String {
    format!("bot{}", bot + 1)
}

/// The guild or the party of a bot. Bots with neighbouring numbers share one, and start on different maps.
fn group_of(bot: &Actor, service: &'static str, size: usize) -> Option<Address> {
    let number: usize = bot.user()?.strip_prefix("bot")?.parse().ok()?;
    Some(Address::service_for(service, &(number.saturating_sub(1) / size).to_string()))
}

pub(crate) struct Market;

pub(crate) struct Purse {
    pub gold: u64,
    /// How many of this character's payments have happened.
    pub payments: u64,
    /// This is false only in the save that is made when the character leaves a map, and never in a
    /// commit.
    is_in_play: bool,
    pub(super) tally: Tally,
}

impl Default for Purse {
    fn default() -> Self {
        Self { gold: FIRST_GOLD, payments: 0, is_in_play: false, tally: Tally::default() }
    }
}

impl Purse {
    fn send(&mut self, bot: &mut Actor, to: Address, stamp: u64) -> Result<(), Refusal> {
        let left = self.gold.checked_sub(PRICE).ok_or(Refusal::Other)?;
        bot.send_letter(to, &Gold { stamp })?;
        self.gold = left;
        self.tally.sent.note(stamp);
        Ok(())
    }

    fn take(&mut self, letter: &Gold) {
        self.gold += PRICE;
        self.tally.taken.note(letter.stamp);
    }

    fn serve(&mut self, bot: &mut Actor, payload: &[u8]) -> Result<(), Refusal> {
        let (request, stamp, recipient) = parse(payload).ok_or(Refusal::Malformed)?;
        let guild = |bot: &Actor| group_of(bot, GUILD, GUILD_SIZE).ok_or(Refusal::Other);
        match request {
            Request::Letter => {
                let user = str::from_utf8(recipient).or(Err(Refusal::Malformed))?;
                self.send(bot, Address::character(user, ""), stamp)?;
            }
            Request::Deposit => self.send(bot, guild(bot)?, stamp)?,
            Request::Withdraw => bot.tell(guild(bot)?, &Withdraw { stamp })?,
            Request::Say => {
                let party = group_of(bot, PARTY, PARTY_SIZE).ok_or(Refusal::Other)?;
                bot.tell(party, &ToParty::Say { stamp })?;
            }
            Request::Rank => {
                let mut realm = bot.realm();
                let me = realm.me().ok_or(Refusal::Other)?;
                realm.set_score(BOARD, me.clone(), self.gold.cast_signed())?;
                realm.rank(BOARD, me, stamp)?;
            }
        }
        Ok(())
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

    fn services(&self, services: &mut Services) {
        services.add_keyed(GUILD, Guild::default);
        services.add_keyed(PARTY, Party::default);
    }

    fn enter(&self, purse: &mut Purse, bot: &mut Actor, arrival: Arrival) {
        if purse.is_in_play && arrival == Arrival::Restored {
            bot.send(ROLLED_BACK, &[]);
        }
        purse.is_in_play = true;
        if arrival == Arrival::Login
            && let Some(party) = group_of(bot, PARTY, PARTY_SIZE)
        {
            // If this fails, the party refuses the bot's words, and those are counted.
            let _ = bot.tell(party, &ToParty::Join);
        }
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
        purse: &mut Purse,
        bot: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        let name = || str::from_utf8(payload).or(Err(Refusal::Malformed));
        match kind {
            REQUEST => purse.serve(bot, payload),
            TRAVEL => bot.transfer(name()?, None),
            PAY => {
                let user = bot.user().unwrap_or_default();
                let commit = Commit::new(user).user(user, Payer).user(name()?, Payee);
                bot.commit(commit).or(Err(Refusal::TooSoon))
            }
            _ => Err(Refusal::Malformed),
        }
    }

    fn mail(&self, purse: &mut Purse, bot: &mut Actor, mail: Mail) -> Result<(), Mail> {
        if let Some(letter) = mail.read::<Gold>() {
            purse.take(&letter);
            let is_from_guild = mail.sender().as_service().is_some();
            let request = if is_from_guild { Request::Withdraw } else { Request::Letter };
            bot.send(ANSWERED, &answer(request, letter.stamp));
        } else if let Some(reply) = mail.get::<Reply<Option<Rank>>>() {
            if let (Ok(Some(_)), Some(stamp)) = (&reply.result, reply.tag()) {
                bot.send(ANSWERED, &answer(Request::Rank, *stamp));
            }
        } else {
            let settled = mail.open::<Settled>()?;
            if settled.outcome.is_ok() && bot.user() == Some(&settled.memo) {
                bot.send(PAID, &[]);
            }
        }
        Ok(())
    }

    fn returned(&self, purse: &mut Purse, _: &mut Actor, mail: Mail) {
        if let Some(letter) = mail.read() {
            purse.take(&letter);
        }
    }

    fn save(&self, purse: &Purse) -> Vec<u8> {
        let Tally { sent, taken } = purse.tally;
        let mut saved = [purse.gold, purse.payments].map(u64::to_le_bytes).concat();
        saved.push(purse.is_in_play.into());
        let counts = [sent.letters, sent.checksum, taken.letters, taken.checksum];
        saved.extend(counts.map(u64::to_le_bytes).concat());
        saved.resize(RECORD_BYTES, 0);
        saved
    }

    fn load(&self, saved: &[u8]) -> Option<Purse> {
        let (gold, rest) = saved.split_first_chunk()?;
        let (payments, rest) = rest.split_first_chunk()?;
        let (is_in_play, rest) = rest.split_first()?;
        let counts = rest.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        let [sent, sent_checksum, taken, taken_checksum] = counts;
        Some(Purse {
            gold: u64::from_le_bytes(*gold),
            payments: u64::from_le_bytes(*payments),
            is_in_play: *is_in_play == 1,
            tally: Tally {
                sent: Count { letters: sent, checksum: sent_checksum },
                taken: Count { letters: taken, checksum: taken_checksum },
            },
        })
    }
}
