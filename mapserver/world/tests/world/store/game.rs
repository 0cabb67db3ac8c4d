//! Rules in which gold only ever changes hands.

use crate::support::*;

/// The payload is the partner's number and the amount.
pub const PAY: u32 = 100;
/// The payload is the address.
pub const TRAVEL: u32 = 101;
/// The payload is a purse, as saved.
pub const PURSE: u32 = 102;
/// The payload is 1 or 0 for its outcome, and the commit's id.
pub const SETTLED: u32 = 103;
pub const FIRST_GOLD: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Purse {
    pub gold: u32,
    /// The commits that it has been a party to.
    pub trades: u32,
}

impl Default for Purse {
    fn default() -> Self {
        Self { gold: FIRST_GOLD, trades: 0 }
    }
}

struct Side {
    pays: u32,
    gets: u32,
}

impl Share<Purse> for Side {
    fn take(&self, purse: &mut Purse) -> bool {
        purse.gold.checked_sub(self.pays).map(|left| purse.gold = left).is_some()
    }

    fn give(&self, purse: &mut Purse) {
        purse.gold += self.gets;
        purse.trades += 1;
    }

    fn refund(&self, purse: &mut Purse) {
        purse.gold += self.pays;
    }
}

pub struct Bank;

impl Rules for Bank {
    type State = Purse;

    fn message(
        &self,
        purse: &mut Purse,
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
            _ => me.send(PURSE, &self.save(purse)),
        }
        Ok(())
    }

    fn mail(&self, _: &mut Purse, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        if let Settled { id: Some(id), outcome, .. } = mail.open()? {
            me.send(SETTLED, &[&[outcome.is_ok().into()], id.as_bytes()].concat());
        }
        Ok(())
    }

    fn save(&self, purse: &Purse) -> Vec<u8> {
        [purse.gold.to_le_bytes(), purse.trades.to_le_bytes()].concat()
    }

    fn load(&self, saved: &[u8]) -> Option<Purse> {
        let (&[gold, trades], []) = saved.as_chunks() else { return None };
        Some(Purse { gold: u32::from_le_bytes(gold), trades: u32::from_le_bytes(trades) })
    }
}
