//! A trade between two players. An offer moves nothing; the goods move in one commit.

use fangate_map::messages::{Refusal, TICKS_PER_SECOND};
use fangate_map::{Actor, Address, Commit, Mail, Settled, Share};

use crate::messages::{Notice, Offer};
use crate::{Goods, State};

const OFFER_TICKS: u64 = 60 * TICKS_PER_SECOND as u64;

/// One player's side.
struct Swap {
    given: Goods,
    gained: Goods,
}

impl Share<State> for Swap {
    fn take(&self, state: &mut State) -> bool {
        state.hero.inventory.remove(&self.given)
    }

    fn give(&self, state: &mut State) {
        state.hero.inventory.add(&self.gained);
    }

    fn refund(&self, state: &mut State) {
        state.hero.inventory.add(&self.given);
    }
}

pub fn offer(player: &mut Actor, to: &str, give: Goods, want: Goods) -> Result<(), Refusal> {
    player.take_turn_to_speak()?;
    let from = player.user().expect("only players send messages").to_owned();
    player.post(Address::user(to), Offer { from, give, want }).or(Err(Refusal::TooSoon))
}

pub fn accept(state: &mut State, player: &mut Actor, terms: &Offer) -> Result<(), Refusal> {
    let is_open = |(offer, until): &mut (Offer, u64)| offer == terms && player.tick() < *until;
    let (Offer { from, give, want }, _) = state.offer.take_if(is_open).ok_or(Refusal::Other)?;
    let user = player.user().expect("only players send messages");
    let commit = Commit::new(&format!("trade of {:?} for {:?}", give.0, want.0))
        .user(&from, Swap { given: give.clone(), gained: want.clone() })
        .user(user, Swap { given: want, gained: give });
    player.commit(commit).or(Err(Refusal::TooSoon))
}

pub fn read(state: &mut State, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
    if let Some(offer) = mail.get::<Offer>() {
        Notice::Offered(offer.clone()).send(me);
        state.offer = Some((offer.clone(), me.tick() + OFFER_TICKS));
        return Ok(());
    }
    match mail.open::<Settled>()?.outcome {
        Ok(()) => Notice::Traded.send(me),
        Err(error) => Notice::TradeFailed(error.to_string()).send(me),
    }
    state.hero.show(me);
    Ok(())
}

pub fn note_returned(me: &mut Actor, mail: &Mail) {
    if mail.get::<Offer>().is_some() {
        Notice::TradeFailed("the other player is not here".into()).send(me);
    }
}
