//! The bundled game, written with nothing but [`Rules`]: a score, chat across maps, and for
//! content that asks for them, loot, doors and private dungeons.

mod doors;

use std::collections::BTreeMap;
use std::time::Duration;

use fangate_map_messages::Refusal;
use fangate_map_messages::bundled::Bundled;
use fangate_map_messages::codec::{Reader, Writer};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{Actor, Arrival, CreatureId, Departure, GameKeys, Mail, Rules, Stats, Victim};

const WORLD_CHANNEL: &str = "world";
/// A player this near to loot takes it.
const LOOT_REACH: f32 = 1.5;
const LOOT_LOOK_PERIOD: Duration = Duration::from_millis(200);
/// Loot lies for half a minute.
const LOOT_LOOKS: u32 = 150;

/// `[game.loot.CREATURE]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Loot {
    creature: String,
    chance: f32,
    points: u32,
}

/// `[game.dungeons.MAP]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Dungeon {}

struct Tables {
    loot: BTreeMap<String, Loot>,
    dungeons: BTreeMap<String, Dungeon>,
}

enum Letter {
    /// To loot, from whoever dropped it and then from its own timer.
    Lie { points: u32, looks_left: u32 },
    /// To a player.
    Take(u32),
}

/// The rules that `fangate map` runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct BundledGame;

/// What the [`BundledGame`] keeps for a creature.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    points: u32,
    kills: u32,
    deaths: u32,
    /// A client has controlled it since it came to this map. This is not saved.
    has_entered: bool,
}

impl Score {
    fn show(&self, player: &mut Actor) {
        send(player, Bundled::score(self.points, self.kills, self.deaths));
    }
}

fn send(player: &mut Actor, message: Bundled) {
    let payload = &mut Vec::new();
    player.send(message.encode(payload), payload);
}

/// The name of a user's own instance. A user's name may be too long for an address, so this is 120
/// bits of its SHA-256, which nobody can match by choosing another name.
fn private_instance(user: &str) -> String {
    hex::encode(&Sha256::digest(user)[..15])
}

impl Rules for BundledGame {
    type State = Score;

    fn game(&self) -> &str {
        "fangate-bundled"
    }

    fn read_content(&self, keys: &mut GameKeys) {
        let tables = Tables { loot: keys.table("loot"), dungeons: keys.table("dungeons") };
        for (victim, loot) in &tables.loot {
            for creature in [victim, &loot.creature] {
                if !keys.has_creature(creature) {
                    keys.report("loot", victim, format!("there is no creature {creature:?}"));
                }
            }
        }
        keys.keep(tables);
        doors::read_content(keys);
    }

    fn mail(&self, score: &mut Score, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        let Err(mail) = doors::read(me, mail) else { return Ok(()) };
        match mail.open()? {
            Letter::Lie { points, looks_left } => {
                // What matters is whether the player sees the loot, and not whether the loot sees
                // the player.
                let mut nearby = me.nearby(me.motion().position, LOOT_REACH);
                nearby.extend(me.nearby_hidden(me.motion().position, LOOT_REACH));
                let finder =
                    nearby.iter().find(|it| it.is_player && it.is_targetable && me.is_seen_by(it));
                let is_taken =
                    finder.is_some_and(|it| me.post(it.id, Letter::Take(points)).is_ok());
                if is_taken || looks_left == 0 {
                    me.remove(me.id());
                } else {
                    let _ = me.set_timer(
                        LOOT_LOOK_PERIOD,
                        Letter::Lie { points, looks_left: looks_left - 1 },
                    );
                }
            }
            Letter::Take(points) => {
                score.points = score.points.saturating_add(points);
                score.show(me);
                me.count("loot_taken", 1);
            }
        }
        Ok(())
    }

    fn transfer(&self, _: &mut Score, player: &mut Actor, to: &str) -> Option<String> {
        let is_dungeon =
            player.game::<Tables>().is_some_and(|tables| tables.dungeons.contains_key(to));
        Some(if is_dungeon {
            format!("{to}/{}", private_instance(player.user()?))
        } else {
            to.to_owned()
        })
    }

    fn enter(&self, score: &mut Score, player: &mut Actor, _: Arrival) {
        player.join(WORLD_CHANNEL);
        score.show(player);
        if !score.has_entered {
            score.has_entered = true;
            doors::start_looking(player);
        }
    }

    fn leave(&self, _: &mut Score, player: &mut Actor, _: Departure) {
        doors::note_departure(player);
    }

    fn message(
        &self,
        _: &mut Score,
        player: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        match Bundled::decode(kind, payload) {
            // A shout goes to every map, where nobody can tell who may see this player.
            Ok(Bundled::Shout(_)) if player.is_hidden() => return Err(Refusal::Busy),
            Ok(Bundled::Shout(text)) => {
                player.take_turn_to_speak()?;
                let payload = &mut Vec::new();
                let kind = Bundled::shouted(player.name(), text).encode(payload);
                player.announce(WORLD_CHANNEL, kind, payload);
            }
            Ok(Bundled::GetTotals) => {
                let Stats { link_bytes, delivered_bytes, .. } = *player.stats();
                send(player, Bundled::totals(player.players(), link_bytes, delivered_bytes));
            }
            _ => return Err(Refusal::Malformed),
        }
        Ok(())
    }

    fn death(&self, score: &mut Score, victim: &mut Actor, _: Option<CreatureId>) {
        score.deaths = score.deaths.saturating_add(1);
        score.show(victim);
        doors::note_death(victim);
        if let Some(loot) =
            victim.game::<Tables>().and_then(|tables| tables.loot.get(victim.creature()))
            && victim.random() < loot.chance
        {
            let letter = Letter::Lie { points: loot.points, looks_left: LOOT_LOOKS };
            // At a limit there is no loot, and the map counts that.
            let _ = victim.spawn(&loot.creature, victim.motion().position, letter);
        }
    }

    fn kill(&self, score: &mut Score, killer: &mut Actor, victim: Victim) {
        score.points = score.points.saturating_add(victim.reward);
        score.kills = score.kills.saturating_add(1);
        score.show(killer);
    }

    fn save(&self, score: &Score) -> Vec<u8> {
        let mut saved = Vec::new();
        Writer::new(&mut saved).varint(score.points).varint(score.kills).varint(score.deaths);
        saved
    }

    fn load(&self, saved: &[u8]) -> Option<Score> {
        let mut input = Reader::new(saved);
        let mut next = || input.varint().ok();
        let score = Score { points: next()?, kills: next()?, deaths: next()?, has_entered: false };
        // Almost any bytes start with three numbers, so only the exact form counts as a score.
        (self.save(&score) == saved).then_some(score)
    }
}
