//! How a bot walks: a step in each turn, at the speed that the map allows, and round walls.

use std::rc::Rc;
use std::time::Duration;

use fangate_map_terrain::Route;
use fangate_swarm::TURN_INTERVAL;

use super::ground::Ground;
use super::{Failure, Player};
use crate::messages::{GhostId, Motion, ToServer, Vec3};

/// A walk is given up when the map has put the bot back this often, as at a closed door.
const MAX_CORRECTIONS: u64 = 5;
/// A bot keeps its route until its goal has moved this many metres.
const GOAL_DRIFT: f32 = 1.5;
const SEARCH_WORK: u32 = 50_000;
/// For a second after a portal has refused a player, the map ignores its steps into any portal.
const PORTAL_PAUSE: Duration = Duration::from_millis(1200);
/// A bot this near to a point, in metres, stands on it.
const TOLERANCE: f32 = 0.05;

/// A route, and the goal, the count of corrections and the ground for which it was found.
struct Plan {
    route: Route,
    goal: Vec3,
    corrections: u64,
    /// A route holds only on the terrain on which it was found.
    ground: Rc<Ground>,
}

impl Player {
    /// Walks until the bot is at most `within` metres from a point, as seen from above. The point is
    /// moved onto the map if it lies beyond its edge.
    pub async fn walk_to(&mut self, point: Vec3, within: f32) -> Result<(), Failure> {
        self.walk(|_| Some(point), within).await
    }

    /// Follows a creature until the bot is at most `within` metres from it, and returns that creature's
    /// position.
    pub async fn approach(&mut self, id: GhostId, within: f32) -> Result<Vec3, Failure> {
        self.walk(|me| me.position_of(id), within).await?;
        self.position_of(id).ok_or(Failure::Gone)
    }

    /// Walks into the nearest portal that leads to `map`, and waits until it has arrived. The report has
    /// the time from its last step until the next map's welcome as `portal to MAP`.
    pub async fn take_portal(&mut self, map: &str) -> Result<(), Failure> {
        let (catalog, here) = (self.catalog(), self.position());
        let portals = catalog.portals.iter().filter(|portal| portal.to == map);
        let circles =
            portals.map(|it| (Vec3::new(it.at[0], it.at[1], it.z.unwrap_or(here.z)), it.radius));
        let nearest = circles.min_by(|a, b| a.0.distance(here).total_cmp(&b.0.distance(here)));
        let (centre, radius) = nearest.ok_or_else(|| Failure::Unknown(map.into()))?;
        // A portal takes only those who enter it from outside.
        let way_out = (here - centre).truncate();
        if way_out.length() <= radius {
            let direction = way_out.extend(0.0).normalize_or(Vec3::X);
            self.walk_to(centre + direction * (radius + 1.0), 0.5).await?;
        }
        // The walk ends with the first step that is inside.
        self.walk_to(centre, radius - TOLERANCE - 0.001).await?;
        let welcomes = self.session.borrow().welcomes;
        let arrival = |me: &mut Self| {
            let session = me.session.borrow();
            (session.welcomes > welcomes).then_some((session.welcomed_at, ()))
        };
        let outcome = self.await_answer(&format!("portal to {map}"), ToServer::MOVE, arrival).await;
        if let Err(Failure::Refused(_)) = outcome {
            self.sleep(PORTAL_PAUSE).await;
        }
        outcome
    }

    /// Walks toward a goal that may move, and returns in the turn of the bot's last step.
    async fn walk(
        &mut self,
        goal: impl Fn(&Self) -> Option<Vec3>,
        within: f32,
    ) -> Result<(), Failure> {
        let (welcomes, corrections) = {
            let session = self.session.borrow();
            (session.welcomes, session.corrections)
        };
        let mut plan = None;
        loop {
            self.check_alive()?;
            if self.session.borrow().welcomes != welcomes {
                return Err(Failure::LeftMap);
            }
            let goal = self.onto_map(goal(self).ok_or(Failure::Gone)?);
            if !goal.is_finite()
                || self.session.borrow().corrections - corrections >= MAX_CORRECTIONS
            {
                return Err(Failure::Blocked);
            }
            let left = |me: &Self| (goal - me.position()).truncate().length() - within.max(0.0);
            if left(self) > TOLERANCE && !self.session.borrow().has_moved_this_turn {
                self.step(goal, left(self), &mut plan)?;
            }
            if left(self) <= TOLERANCE {
                return Ok(());
            }
            self.next_turn().await;
        }
    }

    /// The nearest point on the map. The far edges themselves are outside the map.
    fn onto_map(&self, point: Vec3) -> Vec3 {
        let [width, depth] = self.catalog().size.map(|side| (side - TOLERANCE).max(0.0));
        Vec3::new(point.x.clamp(0.0, width), point.y.clamp(0.0, depth), point.z)
    }

    /// Goes toward `goal` for one turn, and at most so many `metres`.
    fn step(&mut self, goal: Vec3, metres: f32, plan: &mut Option<Plan>) -> Result<(), Failure> {
        let session = &mut *self.session.borrow_mut();
        let seconds = TURN_INTERVAL.as_secs_f32();
        let metres = metres.min(session.view.vitals().speed * seconds);
        let here = session.motion.position;
        let ground = session.ground.clone();
        let position = match &ground.terrain {
            None => here.move_towards(goal.with_z(here.z), metres),
            Some(terrain) => {
                let kept = plan.take().filter(|plan| {
                    !plan.route.is_finished()
                        && plan.goal.distance(goal) <= GOAL_DRIFT
                        && plan.corrections == session.corrections
                        && Rc::ptr_eq(&plan.ground, &ground)
                });
                let plan = match kept {
                    Some(kept) => plan.insert(kept),
                    None => {
                        let [from, to] = [here, goal].map(|point| terrain.land(point));
                        // The nearest walkable ground is where the bot stands, and that is not near enough.
                        if from.position.distance(to.position) < TOLERANCE {
                            return Err(Failure::Blocked);
                        }
                        let search = &mut self.shared.borrow_mut().search;
                        let route = terrain
                            .straight_route(from, to)
                            .or_else(|| search.route(terrain, from, to, SEARCH_WORK).ok())
                            .ok_or(Failure::Blocked)?;
                        let corrections = session.corrections;
                        plan.insert(Plan { route, goal, corrections, ground: ground.clone() })
                    }
                };
                plan.route.advance(terrain, metres)
            }
        };
        let way = (position - here).truncate();
        if way.length() > 0.0 {
            let heading = way.to_angle();
            let speed = way.length() / seconds;
            session.report_motion(Motion { position, heading, speed, facing: heading });
        }
        Ok(())
    }
}
