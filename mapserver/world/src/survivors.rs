//! The NPCs that pass a deploy, as bytes. Everything is named, since the next process may have other content.
//!
//! Two releases meet here, so a struct only ever gains fields, at its end and with a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::character_record::{Countdown, RulesState};
use crate::id::CreatureId;

/// What one instance hands to its successor.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Survivors {
    /// In milliseconds since 1970.
    pub saved_at_ms: u64,
    pub rules_version: u32,
    /// What the map had placed of each creature that survives deploys. The successor does not place that
    /// again, so a boss that was dead stays dead.
    pub placed: BTreeMap<String, Placed>,
    pub npcs: Vec<SavedNpc>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Placed {
    pub objects: u32,
    pub spawners: u32,
}

/// An NPC as it passes a deploy. Its points are in the content's coordinates.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedNpc {
    pub creature: String,
    /// Which of the spawners of this creature it belongs to, counted in the content's order.
    pub spawner: Option<u32>,
    pub position: [f32; 3],
    pub facing: f32,
    pub home: [f32; 3],
    pub activity: SavedActivity,
    /// `None` if it is unhurt.
    pub health: Option<u32>,
    pub statuses: Vec<Countdown>,
    pub cooldowns: Vec<Countdown>,
    /// The rest is what the rules have set.
    pub max_health: Option<u32>,
    pub faction: Option<String>,
    pub name: String,
    #[serde(with = "serde_bytes")]
    pub public: Vec<u8>,
    pub skills: Option<Vec<String>>,
    pub hiding: Option<SavedHiding>,
    #[serde(with = "serde_bytes")]
    pub rules_bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum SavedActivity {
    AtPeace,
    /// With the user of its target, if that was a player.
    Fighting(Option<String>),
    Returning,
}

/// See [`Concealment`](crate::content::Concealment). A player that was listed is here by its user.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedHiding {
    pub listed_may_see: bool,
    pub factions: Vec<String>,
    pub allies: bool,
    pub enemies: bool,
    pub users: Vec<String>,
}

/// A saved NPC that is about to be made again.
pub(crate) struct Survivor {
    pub saved: SavedNpc,
    pub rules_state: RulesState,
    pub spawner: Option<CreatureId>,
}

impl Survivors {
    /// Leaves out the last NPCs until the rest fit in `max_bytes`, and says how many those were.
    pub fn encode(mut self, max_bytes: usize) -> (Vec<u8>, usize) {
        let npcs = std::mem::take(&mut self.npcs);
        let count = npcs.len();
        // The list's length grows by up to four bytes.
        let mut length = to_bytes(&self).len() + 4;
        let fits = |npc: &SavedNpc| {
            length += to_bytes(npc).len();
            length <= max_bytes
        };
        self.npcs = npcs.into_iter().take_while(fits).collect();
        (to_bytes(&self), count - self.npcs.len())
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let survivors: Self = rmp_serde::from_slice(bytes).map_err(|error| error.to_string())?;
        let is_somewhere = |npc: &SavedNpc| {
            npc.position.iter().chain(&npc.home).chain([&npc.facing]).all(|it| it.is_finite())
        };
        if survivors.npcs.iter().all(is_somewhere) {
            Ok(survivors)
        } else {
            Err("a position is not a number".into())
        }
    }
}

fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("it is plain data")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bags(count: usize) -> Survivors {
        let bag = || SavedNpc {
            creature: "bag".into(),
            spawner: None,
            position: [1.0; 3],
            facing: 0.0,
            home: [1.0; 3],
            activity: SavedActivity::AtPeace,
            health: None,
            statuses: Vec::new(),
            cooldowns: Vec::new(),
            max_health: None,
            faction: None,
            name: String::new(),
            public: Vec::new(),
            skills: None,
            hiding: None,
            rules_bytes: vec![7; 50],
        };
        Survivors { npcs: std::iter::repeat_with(bag).take(count).collect(), ..Default::default() }
    }

    #[test]
    fn those_that_do_not_fit_are_left_out_and_counted() {
        let (bytes, left_out) = bags(100).encode(5000);
        assert!((4800..=5000).contains(&bytes.len()));
        assert_eq!(Survivors::decode(&bytes).unwrap().npcs.len() + left_out, 100);
    }

    #[test]
    fn damaged_bytes_cause_no_panic() {
        let (whole, _) = bags(3).encode(usize::MAX);
        bolero::check!().with_type::<Vec<(usize, u8)>>().for_each(|damage| {
            let mut bytes = whole.clone();
            for (place, byte) in damage {
                bytes[place % whole.len()] = *byte;
            }
            drop(Survivors::decode(&bytes));
        });
    }
}
