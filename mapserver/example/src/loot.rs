//! Loot. A bag is a creature, so its mail comes one at a time, and only the first to ask gets the item.
//! At first only the killer sees it, and nobody can ask for a bag that is hidden from them.

use std::time::{Duration, SystemTime};

use fangate_map::messages::{GhostId, Refusal};
use fangate_map::{Actor, CreatureId, Mail, Viewer};
use serde::{Deserialize, Serialize};

use crate::{Goods, State, tables};

const BAG: &str = "loot_bag";
const REACH: f32 = 5.0;
const RESERVED: Duration = Duration::from_secs(15);
const LIFETIME: Duration = Duration::from_secs(60);

/// What a bag takes through a deploy. Timers do not pass, so it has the date from which they count.
#[derive(Serialize, Deserialize)]
pub struct Bag {
    item: String,
    dropped_at: SystemTime,
}

enum Loot {
    /// To a new bag.
    Hold {
        item: String,
        owner: Option<CreatureId>,
    },
    /// To a bag, from a player.
    Grab,
    /// Its reply.
    Take(String),
    /// A bag's timers.
    Share,
    Decay,
}

pub fn drop_from(victim: &mut Actor, killer: Option<CreatureId>) {
    let Some(drop) = tables::of(victim).drops.get(victim.creature()) else { return };
    if victim.random() < drop.chance {
        let hold = Loot::Hold { item: drop.item.clone(), owner: killer };
        // At a limit there is no loot, and the map counts that.
        let _ = victim.spawn(BAG, victim.motion().position, hold);
    }
}

pub fn pick_up(player: &mut Actor, bag: GhostId) -> Result<(), Refusal> {
    let bag = player.look_up(bag).filter(|it| it.creature == BAG && player.can_reach(it, REACH));
    player.post(bag.ok_or(Refusal::NothingThere)?.id, Loot::Grab).or(Err(Refusal::TooSoon))
}

/// For a new bag, and again after a deploy.
pub fn set_timers(bag: &Bag, me: &mut Actor) {
    let age = me.date().duration_since(bag.dropped_at).unwrap_or_default();
    let _ = me.set_timer(RESERVED.saturating_sub(age), Loot::Share);
    let _ = me.set_timer(LIFETIME.saturating_sub(age), Loot::Decay);
}

pub fn read(state: &mut State, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
    let sender = mail.sender().clone();
    match mail.open()? {
        Loot::Hold { item, owner } => {
            if let Some(owner) = owner {
                me.show_only_to([Viewer::Creature(owner)]).expect("one viewer is not too many");
            }
            assert!(me.set_public(item.as_bytes()), "the name {item:?} is too long to show");
            set_timers(state.loot.insert(Bag { item, dropped_at: me.date() }), me);
        }
        Loot::Grab => {
            // A player who has posted stays until the tick's last mail is read, so this arrives.
            if let Some(bag) = &state.loot
                && me.post(sender, Loot::Take(bag.item.clone())).is_ok()
            {
                state.loot = None;
                me.remove(me.id());
            }
        }
        Loot::Take(item) => {
            state.hero.gain(me, &Goods::of(&item, 1));
            me.count("items_looted", 1);
        }
        Loot::Share => me.reveal(),
        Loot::Decay => me.remove(me.id()),
    }
    Ok(())
}
