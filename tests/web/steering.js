// Which keys take a player toward a goal. Pressing straight on can hold it against a wall for ever, or lead it into
// a portal, so it goes round both. They stand far enough apart to be passed one at a time.

/** The room that is left beside what is passed, in metres. */
const CLEARANCE = 1;
/** Four keys give eight directions. */
const KEY_ANGLE = Math.PI / 4;

const distance = (from, to) => Math.hypot(to.x - from.x, to.y - from.y);
const bearing = (from, to) => Math.atan2(to.y - from.y, to.x - from.x);

/** A circle around each box and each portal, but the one that `goal` is in. */
function obstacles({ boxes, portals }, goal) {
  const aroundBoxes = boxes.map(({ at: [x, y], size }) => ({ x, y, radius: Math.hypot(size[0], size[1]) / 2 }));
  const aroundPortals = portals.map(({ at: [x, y], radius }) => ({ x, y, radius }));
  return [...aroundBoxes, ...aroundPortals].filter((circle) => distance(circle, goal) > circle.radius);
}

/** The direction that passes `obstacle` on the goal's side, if it is in the way. */
function detour(here, goal, obstacle) {
  const away = distance(here, obstacle);
  const toward = bearing(here, obstacle);
  const offset = bearing(here, goal) - toward;
  const halfWidth = Math.asin(Math.min((obstacle.radius + CLEARANCE) / away, 1));
  const isBeforeGoal = away * Math.cos(offset) < distance(here, goal);
  if (!isBeforeGoal || Math.cos(offset) <= Math.cos(halfWidth)) return undefined;
  return Math.sin(offset) > 0 ? toward + halfWidth : toward - halfWidth;
}

/** Whether each of W, A, S and D is to be down. */
export function keysToward(sight, goal) {
  if (distance(sight, goal) < 1) return { d: false, a: false, w: false, s: false };
  const nearestFirst = obstacles(sight, goal).sort((a, b) => distance(sight, a) - distance(sight, b));
  const detours = nearestFirst.map((obstacle) => detour(sight, goal, obstacle));
  const wanted = detours.find((direction) => direction !== undefined) ?? bearing(sight, goal);
  const direction = Math.round(wanted / KEY_ANGLE) * KEY_ANGLE;
  const [east, north] = [Math.cos(direction), Math.sin(direction)];
  return { d: east > 0.5, a: east < -0.5, w: north > 0.5, s: north < -0.5 };
}
