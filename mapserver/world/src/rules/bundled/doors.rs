//! The bundled game's doors: some open for whoever comes near, and some at a creature's death.

use std::collections::BTreeMap;
use std::time::Duration;

use glam::{Vec2, Vec3};
use serde::Deserialize;

use crate::messages::catalog::Block;
use crate::{Actor, GameKeys, Mail};

const LOOK_PERIOD: Duration = Duration::from_millis(200);
/// A door stays open for two seconds after a player has gone from it.
const LOOKS_BEFORE_CLOSING: u32 = 10;
const MAX_RANGE: f32 = 100.0;
const DOORS_WERE_CHECKED: &str = "the content has every door of its tables";

/// `[game.doors.DOOR]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Opener {
    opens_within: Option<f32>,
    opens_on_death: Option<String>,
}

struct Openers(BTreeMap<String, Opener>);

/// A player's timer. It has the doors that the player was lately near, each with the looks that are
/// left before it is closed.
#[derive(Default)]
struct Look(BTreeMap<String, u32>);

/// A door that opens for players who come near. It ignores hidden ones, whom it would give away.
struct Sensor<'w> {
    door: &'w str,
    block: &'w Block,
    range: f32,
}

impl Sensor<'_> {
    /// The range counts from the door's surface, and from no other floor.
    fn senses(&self, feet: Vec3) -> bool {
        let size = Vec3::from(self.block.size);
        let offset = feet - Vec3::from(self.block.at);
        let turned = Vec2::from_angle(-self.block.facing).rotate(offset.truncate());
        let beside = (turned.abs() - size.truncate() / 2.0).max(Vec2::ZERO);
        beside.length() <= self.range && (-size.z / 2.0..size.z).contains(&offset.z)
    }

    fn senses_another_than(&self, player: &Actor) -> bool {
        let radius = Vec3::from(self.block.size).truncate().length() / 2.0 + self.range;
        let around = player.nearby_through_terrain(self.block.at.into(), radius);
        around
            .iter()
            .any(|it| it.is_player && !it.is_hidden && it.health > 0 && self.senses(it.position))
    }
}

fn sensors<'w>(actor: &Actor<'_, 'w>) -> impl Iterator<Item = Sensor<'w>> + use<'w> {
    let openers = actor.game::<Openers>();
    let doors = actor.catalog().terrain.iter().flat_map(|terrain| &terrain.doors);
    doors.filter_map(move |door| {
        let range = openers?.0.get(&door.door)?.opens_within?;
        Some(Sensor { door: &door.door, block: &door.block, range })
    })
}

pub(super) fn read_content(keys: &mut GameKeys) {
    let openers: BTreeMap<String, Opener> = keys.table("doors");
    for (door, opener) in &openers {
        if !keys.has_door(door) {
            keys.report("doors", door, format!("no wall or box has `door = {door:?}`"));
        }
        let mistake = match (opener.opens_within, &opener.opens_on_death) {
            (Some(range), None) if range > 0.0 && range <= MAX_RANGE => continue,
            (Some(range), None) => {
                format!("`opens_within` is {range}; use more than 0, and up to {MAX_RANGE}")
            }
            (None, Some(creature)) if keys.has_creature(creature) => continue,
            (None, Some(creature)) => format!("there is no creature {creature:?}"),
            _ => "give either `opens_within` or `opens_on_death`".to_owned(),
        };
        keys.report("doors", door, mistake);
    }
    keys.keep(Openers(openers));
}

/// Starts the timer that opens the doors near a player. Call this once for each player.
pub(super) fn start_looking(player: &mut Actor) {
    if sensors(player).next().is_some() {
        look(player, Look::default());
    }
}

pub(super) fn read(player: &mut Actor, mail: Mail) -> Result<(), Mail> {
    mail.open().map(|recent| look(player, recent))
}

fn look(player: &mut Actor, Look(mut recent): Look) {
    for sensor in sensors(player) {
        if !player.is_dead() && !player.is_hidden() && sensor.senses(player.motion().position) {
            recent.insert(sensor.door.to_owned(), LOOKS_BEFORE_CLOSING);
            player.open_door(sensor.door).expect(DOORS_WERE_CHECKED);
        } else if let Some(looks_left) = recent.get_mut(sensor.door) {
            *looks_left -= 1;
            if *looks_left == 0 {
                recent.remove(sensor.door);
                close_if_deserted(player, &sensor);
            }
        }
    }
    let timer = player.set_timer(LOOK_PERIOD, Look(recent));
    assert!(timer.is_ok(), "a player has no other timer");
}

/// A player that leaves the map takes its timer along, and could not close a door later.
pub(super) fn note_departure(player: &mut Actor) {
    for sensor in sensors(player) {
        if player.is_door_open(sensor.door) == Ok(true) {
            close_if_deserted(player, &sensor);
        }
    }
}

fn close_if_deserted(player: &mut Actor, sensor: &Sensor) {
    if !sensor.senses_another_than(player) {
        player.close_door(sensor.door).expect(DOORS_WERE_CHECKED);
    }
}

pub(super) fn note_death(victim: &mut Actor) {
    let Some(Openers(openers)) = victim.game() else { return };
    for (door, opener) in openers {
        if opener.opens_on_death.as_deref() == Some(victim.creature()) {
            victim.open_door(door).expect(DOORS_WERE_CHECKED);
        }
    }
}
