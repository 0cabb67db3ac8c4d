//! A straight projectile. Clients fly their own from one event, so here it is no creature, only a
//! timer. The timer is addressed to the shooter, and runs whether or not the shooter still exists.

use fangate_map_messages::TICKS_PER_SECOND;

use crate::id::CreatureId;
use crate::space::search::Segment;
use crate::task::context::Context;
use crate::task::kinds::{CombatTask, Flight};

/// It sweeps its path in pieces this long.
const FLIGHT_STEP_TICKS: u32 = 2;

/// Sweeps the next piece of the path, and hits the first creature in it or sets the timer again.
pub(crate) fn advance(mut flight: Box<Flight>, shooter: CreatureId, cx: &mut Context) {
    let step = flight.shot.speed * FLIGHT_STEP_TICKS as f32 / TICKS_PER_SECOND as f32;
    let length = step.min(flight.shot.range);
    let path = Segment { origin: flight.position, direction: flight.direction, length };
    let eye = Some(flight.position).filter(|_| !flight.through_terrain);
    if let Some((_, target)) =
        cx.search().seen_from(eye).first_along(path, flight.shot.radius, flight.filter)
    {
        cx.post(target, CombatTask::Hit(flight.hit));
    } else if step < flight.shot.range {
        flight.position += flight.direction * step;
        flight.shot.range -= step;
        cx.after(FLIGHT_STEP_TICKS, shooter, CombatTask::Fly(flight));
    }
}
