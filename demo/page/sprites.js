// What each creature looks like from above, at the origin and facing along x.
import { TICKS_PER_MS } from "../../protocol/js/map.js";
import { SHADOW, TAU, at, box, disc, glow, line, ring, shape } from "./paint.js";

/** @import { Archetype, Ghost, MapClient } from "../../protocol/js/map.js" */
/** @import { Pen } from "./paint.js" */

/**
 * @typedef {object} Look
 * @property {string} colour The colour of the creature's faction.
 * @property {number} stride From -1 to 1 as it walks.
 * @property {number} swing From 0 to 1 and back after it has used a skill.
 * @property {number} now
 * @property {number[][]} cylinders As its bones have placed them.
 *
 * @typedef {(pen: Pen, look: Look) => void} Sprite
 */

const DARK = "#2a1c2b";
/** At their true size, people would be specks. */
const FIGURE_SCALE = 1.5;

/** @type {(cloth: string | undefined, turban: string, spear: boolean) => Sprite} */
const person =
  (cloth, turban, spear) =>
  (pen, { colour, stride, swing }) => {
    pen.scale(FIGURE_SCALE, FIGURE_SCALE);
    for (const side of [-1, 1]) disc(pen, DARK, side * stride * 0.3, side * 0.18, 0.2, 0.11);
    shape(
      pen,
      `${cloth ?? colour}b0`,
      0,
      0.38,
      -0.72,
      0.3 + stride * 0.1,
      -0.6,
      0,
      -0.72,
      -0.3 + stride * 0.1,
      0,
      -0.38,
    );
    at(pen, 0.15, -0.42, swing * 1.5 - 0.1, () => {
      if (spear) line(pen, "#e6cfa4", 0.06, -0.5, 0, 0.9, 0);
      shape(
        pen,
        "#f3f6fa",
        spear ? 0.8 : 0.05,
        0.07,
        0.85,
        0.06,
        1.1,
        spear ? 0 : 0.14,
        0.75,
        -0.07,
        spear ? 0.8 : 0.05,
        -0.04,
      );
    });
    disc(pen, DARK, 0, 0, 0.34, 0.53);
    disc(pen, cloth ?? colour, 0, 0, 0.28, 0.47);
    disc(pen, DARK, 0.04, 0, 0.27);
    disc(pen, "#d9a273", 0.12, 0, 0.18);
    disc(pen, turban, 0, 0, 0.21, 0.23);
  };

/** @type {Sprite} */
const jackal = (pen, { stride, swing }) => {
  pen.scale(1.3, 1.3);
  for (const [x, side] of [
    [0.3, 1],
    [0.3, -1],
    [-0.4, -1],
    [-0.4, 1],
  ]) {
    disc(pen, DARK, x + Math.sign(x) * side * stride * 0.18, side * 0.25, 0.15, 0.07);
  }
  line(pen, DARK, 0.17, -0.5, 0, -0.8, stride * 0.1, -1.05, 0.1 + stride * 0.2);
  disc(pen, DARK, -0.05, 0, 0.66, 0.31);
  disc(pen, "#e3b36f", -0.05, 0, 0.6, 0.25);
  disc(pen, "#6e5550", -0.12, 0, 0.45, 0.13);
  at(pen, 0.55 + swing * 0.25, 0, 0, () => {
    shape(pen, DARK, -0.3, 0.32, 0.1, 0.2, 0.52, 0, 0.1, -0.2, -0.3, -0.32, -0.15, 0);
    shape(pen, "#f0c98a", -0.15, 0.2, 0.1, 0.14, 0.38, 0, 0.1, -0.14, -0.15, -0.2);
  });
};

/** @type {Sprite} */
const wagon = (pen, { colour }) => {
  for (const x of [-1.3, 1.3]) box(pen, DARK, x, 0, 1.15, 3, 0.2);
  shape(pen, "#aab0bb", 2.1, 0.85, 2.85, 0, 2.1, -0.85);
  box(pen, DARK, 0, 0, 4.4, 2.4, 0.35);
  box(pen, "#9a6a44", 0, 0, 4.2, 2.2, 0.3);
  for (const y of [-0.55, 0, 0.55]) line(pen, "#6b452f", 0.06, -2, y, 2, y);
  for (const x of [-1.7, 1.7]) box(pen, colour, x, 0, 0.35, 2.2, 0.05);
};

/** @type {Sprite} */
const turret = (pen) => {
  disc(pen, DARK, 0, 0, 0.8);
  disc(pen, "#6c7280", 0, 0, 0.68);
  line(pen, "#efe4cf", 0.05, 0.65, 1.05, -0.4, 0, 0.65, -1.05);
  ring(pen, "#e0b877", 0.18, -0.2, 0, 1.35, -0.9, 0.9);
  line(pen, DARK, 0.2, -0.5, 0, 1.7, 0);
};

/** @type {(body: string, mark: (pen: Pen) => void) => Sprite} */
const crate =
  (body, mark) =>
  (pen, { cylinders }) => {
    const size = 0.5 + cylinders[0][3];
    pen.scale(size, size);
    box(pen, DARK, 0, 0, 1.36, 1.36, 0.2);
    box(pen, body, 0, 0, 1.2, 1.2, 0.14);
    mark(pen);
  };

const medic = crate("#f4f0e6", (pen) => (box(pen, "#2fae70", 0, 0, 0.84, 0.28), box(pen, "#2fae70", 0, 0, 0.28, 0.84)));
const ammo = crate("#5e6b45", (pen) => {
  for (const x of [-0.3, 0, 0.3]) line(pen, "#ffd27a", 0.16, x, -0.3, x, 0.3);
});

/** @type {Sprite} */
const tower = (pen, { colour }) => {
  shape(pen, "#fff0c01c", 0, 0, 9, 3, 9, -3);
  disc(pen, DARK, 0, 0, 1.75);
  disc(pen, "#a08b80", 0, 0, 1.62);
  disc(pen, "#5c4a52", 0, 0, 1.15);
  for (let notch = 0; notch < 8; notch++)
    at(pen, 0, 0, (notch * TAU) / 8, () => box(pen, "#cdb9a5", 1.4, 0, 0.42, 0.55));
  line(pen, colour, 0.3, -0.2, 0, 0.9, 0);
};

/** @type {Sprite} */
const mine = (pen, { colour, now }) => {
  disc(pen, DARK, 0, 0, 0.48);
  ring(pen, "#6c7280", 0.1, 0, 0, 0.33);
  disc(pen, colour, 0, 0, now % 1000 < 200 ? 0.2 : 0.1);
};

/** @type {Sprite} */
const missile = (pen) => {
  glow(pen, "#ffb050c0", -0.6, 0, 1.3);
  shape(pen, "#ffd98a", -0.4, 0.16, -2.2, 0, -0.4, -0.16);
  shape(pen, "#f3f6fa", 0.6, 0, 0.25, 0.16, -0.55, 0.24, -0.55, -0.24, 0.25, -0.16);
};

/** Plates along the spine, from the tail to the head, which is the cylinder that the third bone places. @type {Sprite} */
const wyrm = (pen, { cylinders }) => {
  const spine = [5, 4, 3, 0, 1, 2].map((index) => cylinders[index]);
  const plates = spine.slice(1).flatMap((to, index) => {
    const from = spine[index];
    const shares = [0, 0.34, 0.67];
    const angle = Math.atan2(to[1] - from[1], to[0] - from[0]);
    return shares.map((share) => [0, 1, 3].map((key) => from[key] + (to[key] - from[key]) * share).concat(angle));
  });
  for (const [x, y, radius] of plates) disc(pen, "#24122b22", x, y, radius + 0.7);
  at(pen, plates[0][0], plates[0][1], plates[0][3], () => shape(pen, "#f1e2c2", 0, 0.45, -2, 0, 0, -0.45));
  for (const [x, y, radius, angle] of plates) at(pen, x, y, angle, () => wyrmPlate(pen, radius));
  at(pen, spine[5][0], spine[5][1], plates[plates.length - 1][3], () => wyrmHead(pen));
};

/** @param {Pen} pen @param {number} radius */
function wyrmPlate(pen, radius) {
  pen.scale(radius, radius);
  for (const side of [-1, 1]) shape(pen, "#f1e2c2", 0.2, side * 0.8, -0.5, side * 1.35, -0.3, side * 0.7);
  disc(pen, DARK, 0, 0, 0.86, 1.04);
  disc(pen, "#5a3f7d", 0.04, 0, 0.8, 0.97);
  disc(pen, "#8562ad", 0.02, 0, 0.74, 0.58);
  shape(pen, "#7df0d8", -0.7, 0, -0.4, 0.13, -0.1, 0, -0.4, -0.13);
}

/** @param {Pen} pen */
function wyrmHead(pen) {
  for (const side of [-1, 1]) {
    shape(pen, "#f1e2c2", 0.6, side * 1.15, 1.9, side * 1.2, 2.7, side * 0.3, 1.75, side * 0.75, 0.9, side * 0.5);
    shape(pen, "#f1e2c2", 0, side * 1.2, -1.7, side * 2, -0.7, side * 0.8);
  }
  disc(pen, DARK, 0.1, 0, 1.6, 1.38);
  disc(pen, "#6f4f98", 0.1, 0, 1.5, 1.28);
  shape(pen, "#9a78c2", 1.5, 0, 0, 0.55, -1.2, 0, 0, -0.55);
  for (const side of [-1, 1]) {
    glow(pen, "#7df0d8b0", 0.75, side * 0.7, 0.7);
    disc(pen, "#eafff9", 0.75, side * 0.7, 0.24, 0.13);
  }
}

/** Any other creature is drawn as the cylinders that can be hit. @type {Sprite} */
const plain = (pen, { cylinders, colour }) => {
  for (const [x, y, , radius] of cylinders) {
    disc(pen, DARK, x, y, radius + 0.15);
    disc(pen, colour, x, y, radius);
  }
};

/** @type {Sprite} */
const chest = (pen, { now }) => {
  glow(pen, "#ffd76a90", 0, 0, 1.5 + 0.2 * Math.sin(now / 200));
  box(pen, "#6b4a33", 0, 0, 0.8, 1.1);
  box(pen, "#ffd76a", 0, 0, 0.8, 0.2);
};

const SPRITES = new Map(
  Object.entries({
    adventurer: person(undefined, "#f7efe0", false),
    raider: person("#4a3b4f", "#e8a33d", true),
    jackal,
    sand_wyrm: wyrm,
    war_wagon: wagon,
    turret,
    watchtower: tower,
    mine,
    missile,
    medic_box: medic,
    aid_station: medic,
    ammo_crate: ammo,
    ammo_depot: ammo,
    chest,
  }),
);

/** The cylinders as the server has them at this moment. @param {Ghost} ghost @param {Archetype} archetype @param {MapClient} world @param {number} now */
function pose(ghost, { animations, cylinders }, world, now) {
  const skill = ghost.cast && world.catalog?.skills[ghost.cast.skill].name;
  const sinceCast = (now - (ghost.cast?.at ?? 0)) * TICKS_PER_MS;
  const acting = animations.find(({ name, ticks }) => name === skill && sinceCast < ticks);
  const animation = acting ?? animations.find(({ name }) => name === "idle");
  if (!animation || ghost.condition.dead) return cylinders;
  const tick = acting ? sinceCast : (world.newestTickAt(now) + 7 * ghost.id) % animation.ticks;
  const frame = (Math.max(tick, 0) / animation.ticks) * (animation.frames.length - 1);
  const from = animation.frames[Math.floor(frame)];
  const to = animation.frames[Math.ceil(frame)];
  return cylinders.map((cylinder, index) => [
    ...from[index].map((value, axis) => value + (to[index][axis] - value) * (frame % 1)),
    ...cylinder.slice(3),
  ]);
}

/** A creature turns once about itself during a dash. @param {Ghost} ghost @param {MapClient} world @param {number} now */
function tumble({ cast }, world, now) {
  const dash = cast && world.catalog?.skills[cast.skill]?.dash;
  return cast && dash ? 2 * Math.PI * Math.min(((now - cast.at) * TICKS_PER_MS) / dash.ticks, 1) : 0;
}

/** @param {Pen} pen @param {Ghost} ghost @param {Archetype} archetype @param {string} colour @param {MapClient} world @param {number} now */
export function drawCreature(pen, ghost, archetype, colour, world, now) {
  const { x, y, z, facing, speed } = ghost.motion;
  const cylinders = pose(ghost, archetype, world, now);
  const stride = speed > 0 && !ghost.condition.dead ? Math.sin(now / 85 + ghost.id) : 0;
  const swing = Math.sin(Math.PI * Math.min((now - (ghost.cast?.at ?? -Infinity)) / 350, 1));
  const height = archetype.kind === "part" ? 0 : z * 0.5;
  pen.globalAlpha = Math.min((now - ghost.bornAt) / 300, 1) * (ghost.condition.dead ? 0.35 : 1);
  at(pen, x + 0.3, y - 0.3, facing, () => {
    for (const [forward, left, , radius] of cylinders) disc(pen, SHADOW, forward, left, radius * 1.3);
  });
  at(pen, x, y + height, facing + tumble(ghost, world, now), () => {
    (SPRITES.get(archetype.name) ?? plain)(pen, { colour, stride, swing, now, cylinders });
  });
  if (now - ghost.hurtAt < 140) glow(pen, "#fff2d8b0", x, y, 1.6);
  pen.globalAlpha = 1;
}

/** Returns an archetype's cylinders at the start of its idle animation. @param {Archetype} archetype */
export function restingPose({ animations, cylinders }) {
  const places = animations.find(({ name }) => name === "idle")?.frames[0];
  return places ? cylinders.map((cylinder, index) => [...places[index], ...cylinder.slice(3)]) : cylinders;
}

/** A creature at the origin that uses no skill. @param {Pen} pen @param {Archetype} archetype @param {string} colour @param {number} stride */
export function drawStill(pen, archetype, colour, stride) {
  const cylinders = restingPose(archetype);
  for (const [forward, left, , radius] of cylinders) disc(pen, SHADOW, forward, left, radius * 1.5);
  (SPRITES.get(archetype.name) ?? plain)(pen, { colour, stride, swing: 0, now: 0, cylinders });
}
