//! A blow on its way to a player who may have dodged it on its own screen.

use glam::Vec3;

use super::kinds::Hit;
use crate::space::history::Rewind;
use crate::space::search::Area;

#[derive(Clone, Copy)]
pub(crate) struct DodgeableBlow {
    pub hit: Hit,
    /// The tick in which it lands on its victim's screen.
    pub tick: u64,
    /// What the victim must be out of. `None` if only invulnerability helps.
    pub area: Option<Area>,
    /// How a shot moves along the line that is its area.
    pub pace: Option<ShotPace>,
    /// The point from which the victim must be in sight, on a map with terrain.
    pub eye: Option<Vec3>,
    pub evasion: Evasion,
    /// Whether the attacker's search found the victim. A victim that it missed may still be
    /// stepping into the area on its own screen.
    pub was_found: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct ShotPace {
    /// When the shot is at the start of its line.
    pub start_tick: f64,
    pub metres_per_tick: f32,
}

/// Which of a victim's moves can take it out of a blow.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Evasion {
    /// The attacker has no screen, so the victim's alone decides.
    AnyMove,
    /// The attacker is a player, who saw the victim as it was at this tick. If running counted, nobody
    /// could hit a runner, who is always further on than others see it.
    DashOnly { seen_at: f64 },
}

impl Evasion {
    pub fn of(is_by_player: bool, rewind: Option<Rewind>, now: u64) -> Self {
        if !is_by_player {
            return Self::AnyMove;
        }
        Self::DashOnly { seen_at: now as f64 - rewind.map_or(0.0, |it| f64::from(it.drawn)) }
    }
}

/// The time after `start`, up to and including `end`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TickSpan {
    pub start: f64,
    pub end: f64,
}

impl TickSpan {
    pub fn contains(self, tick: u64) -> bool {
        self.start < tick as f64 && tick as f64 <= self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}
