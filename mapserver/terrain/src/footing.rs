//! Checks a player's reported moves against walls, ground and gravity.
//!
//! Reports carry no time and may come late or together, so a flight is timed by the least time
//! that it can have taken: the distance flown at full speed, or the time since it began less the
//! lateness that is allowed.

use glam::{Vec2, Vec3};

use crate::solid::Surface;
use crate::{Terrain, Walker};

/// A move is followed in pieces no longer than this.
const PIECE: f32 = 0.75;
/// How much higher than `jump` a client may be.
const HEIGHT_SLACK: f32 = 0.1;
/// How much longer than a jump's rise it may go without falling.
const SECONDS_SLACK: f32 = 0.3;
/// A longer move must be straight.
const MAX_BENT_MOVE: f32 = 8.0;
/// How far to the side of a blocked move the way round a corner is looked for.
const BENDS: [f32; 6] = [0.25, -0.25, 0.5, -0.5, 1.0, -1.0];

/// What the caller knows of time and speed.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Seconds since any fixed moment.
    pub now: f64,
    /// How many seconds late a report may be.
    pub lateness: f32,
    /// The most metres a second that the body can make, seen from above.
    pub speed: f32,
}

/// A legal move.
#[derive(Clone, Copy, Debug)]
pub struct Accepted {
    /// The reported position, lifted to the ground if it was slightly below.
    pub position: Vec3,
    /// The length of the way there, seen from above.
    pub distance: f32,
    /// The state after it.
    pub footing: Footing,
}

/// What a body's earlier moves leave it able to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footing {
    /// The top of the highest jump that it may be in.
    apex: f32,
    /// When that jump can last have begun.
    began: f64,
    /// The least time that it has taken since.
    flown: f32,
    /// The height above which the body may not rise. A body that has begun to fall needs ground to
    /// rise again.
    cap: f32,
    /// Walkable ground within a jump below the last position.
    ground: Option<f32>,
    /// Whether the body is on ground that is too steep to walk on.
    is_sliding: bool,
    /// Where it last had walkable ground under its centre.
    last_stand: Vec3,
}

impl Footing {
    fn standing(at: Vec3, walker: &Walker, now: f64) -> Self {
        let apex = at.z + walker.jump + HEIGHT_SLACK;
        Self {
            apex,
            began: now,
            flown: 0.0,
            cap: apex,
            ground: Some(at.z),
            is_sliding: false,
            last_stand: at,
        }
    }

    /// Whether it has no ground within a jump below it.
    pub fn is_aloft(&self) -> bool {
        self.ground.is_none() && !self.is_sliding
    }

    /// The greatest height that it can have now.
    fn limit(&self, walker: &Walker, pace: Pace) -> f32 {
        let seconds = self.flown.max((pace.now - self.began) as f32 - pace.lateness);
        let rising = (2.0 * walker.jump / walker.gravity).sqrt() + SECONDS_SLACK;
        let falling = (seconds - rising).max(0.0);
        self.cap.min(self.apex - walker.gravity * falling * falling / 2.0)
    }
}

impl Terrain {
    /// Ends any flight: the ground below `position`, or else where the body last stood.
    pub fn settle(&self, footing: &mut Footing, position: Vec3, now: f64) -> Vec3 {
        let walker = &self.walker;
        let below = self.solid.surface(position.truncate(), position.z + walker.knee(), -1.0);
        let below = below.filter(|it| it.is_walkable).map(|it| position.with_z(it.z));
        let is_on_edge = below.is_none_or(|below| position.z - below.z > walker.step)
            && self.solid.foothold(position, HEIGHT_SLACK, walker).is_some();
        let settled = if is_on_edge { position } else { below.unwrap_or(footing.last_stand) };
        *footing = Footing::standing(settled, walker, now);
        settled
    }

    /// The state of a body that was put on the ground at `position`.
    pub fn footing_at(&self, position: Vec3, now: f64) -> Footing {
        Footing::standing(position, &self.walker, now)
    }

    /// Whether a body that last reported `position` must have fallen from there by now.
    pub fn has_fallen(&self, footing: &Footing, position: Vec3, pace: Pace) -> bool {
        footing.is_aloft() && position.z > footing.limit(&self.walker, pace)
    }

    /// Whether nothing stands in the way of a body that goes straight from one point to another.
    pub fn admits(&self, from: Vec3, to: Vec3) -> bool {
        self.solid.admits(from, to, &self.walker)
    }

    /// Checks a move between two finite points. Its cost grows with its length, so bound that first.
    pub fn check_move(
        &self,
        footing: &Footing,
        from: Vec3,
        to: Vec3,
        pace: Pace,
    ) -> Option<Accepted> {
        let below = self.below(to);
        let lifted = below.filter(|it| it.is_walkable && it.z > to.z);
        let to = lifted.map_or(to, |ground| to.with_z(ground.z));
        let mut start = *footing;
        if !start.is_aloft() {
            // The body may have stood there until just now.
            start.began = pace.now;
        }
        let distance = from.truncate().distance(to.truncate());
        if let Some(footing) = self.follow(start, from, to, below, pace) {
            return Some(Accepted { position: to, distance, footing });
        }
        if distance > MAX_BENT_MOVE {
            return None;
        }
        self.bends(from, to).find_map(|bend| {
            let footing = self.follow(start, from, bend, self.below(bend), pace)?;
            let footing = self.follow(footing, bend, to, below, pace)?;
            let distance = (bend - from).truncate().length() + (to - bend).truncate().length();
            Some(Accepted { position: to, distance, footing })
        })
    }

    /// Points by which a client may have gone between two reports: over an edge, over a crest, or
    /// round a corner.
    fn bends(&self, from: Vec3, to: Vec3) -> impl Iterator<Item = Vec3> {
        let top = from.z.max(to.z);
        let edge = if from.z > to.z { to.with_z(top) } else { from.with_z(top) };
        let middle = from.midpoint(to);
        let crest = self.below(middle.with_z(top)).map(|it| middle.with_z(it.z.max(middle.z)));
        let side = (to - from).truncate().perp().normalize_or_zero().extend(0.0);
        let sideways = BENDS.map(|metres| middle + side * metres).into_iter();
        // There is no way round a wall that ends at the map's edge.
        let size = self.size().truncate();
        let is_on_map =
            move |bend: &Vec3| bend.truncate().clamp(Vec2::ZERO, size) == bend.truncate();
        [edge].into_iter().chain(crest).chain(sideways.filter(is_on_map))
    }

    /// The surface under a body's centre, if it is within a jump.
    fn below(&self, feet: Vec3) -> Option<Surface> {
        let bottom = feet.z - self.walker.jump - HEIGHT_SLACK;
        self.solid.surface(feet.truncate(), feet.z + self.walker.knee(), bottom)
    }

    /// Follows a straight line. `below_end` is what is [`Self::below`] its end.
    fn follow(
        &self,
        mut footing: Footing,
        from: Vec3,
        to: Vec3,
        below_end: Option<Surface>,
        pace: Pace,
    ) -> Option<Footing> {
        let pieces = (from.truncate().distance(to.truncate()) / PIECE).ceil().max(1.0);
        let mut here = from;
        for piece in 1..pieces as u32 {
            let next = from.lerp(to, piece as f32 / pieces);
            footing = self.advance(footing, here, next, self.below(next), pace)?;
            here = next;
        }
        self.advance(footing, here, to, below_end, pace)
    }

    fn advance(
        &self,
        mut footing: Footing,
        from: Vec3,
        to: Vec3,
        below: Option<Surface>,
        pace: Pace,
    ) -> Option<Footing> {
        let walker = &self.walker;
        let leap = walker.jump + HEIGHT_SLACK;
        let distance = from.truncate().distance(to.truncate());
        let is_touching = below.is_some_and(|it| to.z - it.z <= HEIGHT_SLACK);
        let mut ground = below.filter(|it| it.is_walkable).map(|it| it.z);
        if let Some(z) = ground {
            footing.last_stand = to.with_z(z);
        }
        if ground.is_none() || !is_touching {
            ground = self.solid.foothold(to, leap, walker).or(ground);
        }

        let climbed = footing.ground.map(|z| z + walker.step + distance * walker.rise());
        footing.flown += distance / pace.speed.max(0.1);
        let limit = footing.limit(walker, pace);
        let highest = match ground {
            Some(_) => (limit + walker.knee()).max(climbed.unwrap_or(limit)),
            None => limit,
        };
        if to.z > highest || !self.solid.admits(from, to, walker) {
            return None;
        }

        if to.z < from.z {
            // The body may have landed and jumped again since the last report.
            let landed = footing.ground.filter(|z| to.z >= z - walker.step);
            footing.cap = footing.cap.min(landed.map_or(to.z, |z| to.z.max(z + leap)));
        }
        let limit = footing.limit(walker, pace);
        // Ground that is too steep to climb still bears a body that stays or slides down.
        footing.is_sliding = ground.is_none() && below.is_some_and(|it| to.z - it.z <= walker.step);
        let apex = match ground {
            Some(z) if to.z - z <= HEIGHT_SLACK || z + leap >= limit => Some(z + leap),
            _ => footing.is_sliding.then_some(limit),
        };
        if let Some(apex) = apex {
            footing.apex = apex;
            footing.cap = apex;
            footing.began = pace.now;
            footing.flown = 0.0;
        }
        footing.ground = ground;
        Some(footing)
    }
}
