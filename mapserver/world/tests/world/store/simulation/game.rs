//! Rules in which gold only ever changes hands, and every deed is remembered.

use std::sync::{Arc, Mutex};

use fangate_map_world::records::Holder;
use serde::{Deserialize, Serialize};

use crate::support::*;

/// The payload is the partner's number and the amount.
pub const PAY: u32 = 100;
/// The payload is the address.
pub const TRAVEL: u32 = 101;
/// It is answered with a message of the same kind.
pub const PING: u32 = 102;
/// The payload is 1 or 0 for its outcome, and the commit's id.
pub const SETTLED: u32 = 103;
/// Ordinary progress, for the character and for the map's service.
pub const DEED: u32 = 104;
pub const FIRST_GOLD: u32 = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hero {
    pub gold: u32,
    /// How many commits it has been a party to.
    pub trades: u32,
    /// The place of each of its deeds in the journal.
    pub deeds: Vec<usize>,
}

impl Default for Hero {
    fn default() -> Self {
        Self { gold: FIRST_GOLD, trades: 0, deeds: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Happening {
    Entered(usize),
    LoggedOut(usize),
    Deed(usize),
    ServiceDeed,
}

/// All that the rules of all processes have seen, in order, each with its process.
pub type Journal = Arc<Mutex<Vec<(Holder, Happening)>>>;

#[derive(Clone)]
pub struct Bank {
    pub holder: Holder,
    pub journal: Journal,
}

impl Bank {
    /// Gives its place in the journal.
    fn note(&self, happening: Happening) -> usize {
        let mut journal = self.journal.lock().unwrap();
        journal.push((self.holder, happening));
        journal.len() - 1
    }
}

struct Side {
    pays: u32,
    gets: u32,
}

impl Share<Hero> for Side {
    fn take(&self, hero: &mut Hero) -> bool {
        hero.gold.checked_sub(self.pays).map(|left| hero.gold = left).is_some()
    }

    fn give(&self, hero: &mut Hero) {
        hero.gold += self.gets;
        hero.trades += 1;
    }

    fn refund(&self, hero: &mut Hero) {
        hero.gold += self.pays;
    }
}

struct Chronicle {
    bank: Bank,
    deeds: Vec<usize>,
}

impl Service for Chronicle {
    fn mail(&mut self, _: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        mail.open::<()>()?;
        self.deeds.push(self.bank.note(Happening::ServiceDeed));
        Ok(())
    }

    fn save(&self) -> Option<Vec<u8>> {
        Some(to_message_pack(&self.deeds))
    }

    fn load(&mut self, _: &mut ServiceContext, saved: &[u8]) -> Result<(), String> {
        self.deeds = from_message_pack(saved)?;
        Ok(())
    }
}

fn number(me: &Actor) -> usize {
    me.user().unwrap().parse().unwrap()
}

impl Rules for Bank {
    type State = Hero;
    saved_with_serde!(State);

    fn services(&self, services: &mut Services) {
        services.add("chronicle", Chronicle { bank: self.clone(), deeds: Vec::new() });
    }

    fn enter(&self, _: &mut Hero, me: &mut Actor, _: Arrival) {
        self.note(Happening::Entered(number(me)));
    }

    fn leave(&self, _: &mut Hero, me: &mut Actor, departure: Departure) {
        if departure == Departure::Logout {
            self.note(Happening::LoggedOut(number(me)));
        }
    }

    fn message(
        &self,
        hero: &mut Hero,
        me: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        match kind {
            PAY => {
                let amount = payload[1].into();
                let commit = Commit::new("pay")
                    .user(me.user().unwrap(), Side { pays: amount, gets: 0 })
                    .user(&payload[0].to_string(), Side { pays: 0, gets: amount });
                assert!(me.commit(commit).is_ok());
            }
            TRAVEL => me.transfer(str::from_utf8(payload).unwrap(), None)?,
            DEED => {
                hero.deeds.push(self.note(Happening::Deed(number(me))));
                me.post(Address::service("chronicle"), ()).unwrap();
            }
            _ => me.send(PING, &[]),
        }
        Ok(())
    }

    fn mail(&self, _: &mut Hero, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        if let Settled { id: Some(id), outcome, .. } = mail.open()? {
            me.send(SETTLED, &[&[outcome.is_ok().into()], id.as_bytes()].concat());
        }
        Ok(())
    }
}
