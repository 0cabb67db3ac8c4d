//! A straight projectile. Clients fly their own from one event, so here it is no creature, only a
//! timer. The timer is addressed to the shooter, and runs whether or not the shooter still exists.

use fangate_map_messages::TICKS_PER_SECOND;

use super::blow;
use crate::id::CreatureId;
use crate::space::search::{Area, Segment};
use crate::task::blow::{DodgeableBlow, Evasion, ShotPace};
use crate::task::context::Context;
use crate::task::kinds::{CombatTask, Flight};

/// A shot sweeps its path in pieces of this many ticks.
const FLIGHT_STEP_TICKS: u32 = 2;

/// A player who steps along a shot's line stays in its way for this many metres toward the shooter.
const LINE_BEHIND_METRES: f32 = 3.0;

/// Sweeps the next piece of the path, and hits the first creature in it or sets the timer again.
pub(crate) fn advance(mut flight: Box<Flight>, shooter: CreatureId, cx: &mut Context) {
    let metres_per_tick = flight.shot.speed / TICKS_PER_SECOND as f32;
    stop_at_closed_door(&mut flight, metres_per_tick * FLIGHT_STEP_TICKS as f32, cx);
    // A shot in the past is swept tick by tick, since its shooter sees exactly what it meets.
    let sweep_ticks = if flight.rewind.is_some() { 1 } else { FLIGHT_STEP_TICKS };
    let step = metres_per_tick * sweep_ticks as f32;
    for ticks_flown in (0..FLIGHT_STEP_TICKS).step_by(sweep_ticks as usize) {
        let length = step.min(flight.shot.range);
        let path = Segment { origin: flight.position, direction: flight.direction, length };
        let eye = Some(flight.position).filter(|_| !flight.through_terrain);
        let rewind = flight.rewind.map(|it| it.later_by(ticks_flown as f32 + 0.5));
        let mut search = cx.search().seen_from(eye).rewound(rewind);
        if let Some((metres, target)) = search.first_along(path, flight.shot.radius, flight.filter)
        {
            let ticks_to_target = ticks_flown + (metres / metres_per_tick).ceil() as u32;
            let start_tick = (cx.tick + u64::from(ticks_flown)) as f64
                - f64::from(LINE_BEHIND_METRES / metres_per_tick);
            let blow = DodgeableBlow {
                hit: flight.hit,
                tick: cx.tick + u64::from(ticks_to_target),
                area: Some(line_of(&flight)),
                pace: Some(ShotPace { start_tick, metres_per_tick }),
                eye,
                evasion: Evasion::of(flight.is_by_player, rewind, cx.tick),
                was_found: true,
            };
            blow::deliver(blow, target, cx);
            return;
        }
        if step >= flight.shot.range {
            return;
        }
        flight.position += flight.direction * step;
        flight.shot.range -= step;
    }
    cx.after(FLIGHT_STEP_TICKS, shooter, CombatTask::Fly(flight));
}

/// A shot's range ends at the first wall, but a door within the next `metres` may have closed since.
fn stop_at_closed_door(flight: &mut Flight, metres: f32, cx: &Context) {
    let Some(terrain) = cx.map.terrain.as_ref().filter(|_| !flight.through_terrain) else { return };
    let end = flight.position + flight.direction * metres.min(flight.shot.range);
    if let Some(door) = terrain.ray_to_door(flight.position, end) {
        flight.shot.range = door.just_before(flight.position).distance(flight.position);
    }
}

/// The line that a player must leave to dodge the shot.
fn line_of(flight: &Flight) -> Area {
    let origin = flight.position - flight.direction * LINE_BEHIND_METRES;
    let length = LINE_BEHIND_METRES + flight.shot.range;
    Area::Line(Segment { origin, direction: flight.direction, length }, flight.shot.radius)
}
