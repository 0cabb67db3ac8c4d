// Draws the short-lived effects: skill volumes, straight projectiles and numbers.
import { TICKS_PER_MS } from "../../protocol/js/map.js";
import { TAU, at, disc, glow, hash, label, line, ring, trace } from "./paint.js";

/** @import { Cast as StartedSkill, Ghost, MapClient, Skill, Time, Volume } from "../../protocol/js/map.js" */
/** @import { Message } from "./messages.js" */
/** @import { Pen } from "./paint.js" */
/** @typedef {{ ghost: Ghost, started: StartedSkill, skill: Skill, angle: number, until: number, weight: number, struck?: Ghost }} Cast */

const FADE_MS = 420;
const NUMBER_MS = 900;
/** A hidden tab draws nothing, and still hears everything. */
const MAX_OF_EACH = 400;
const COLOURS = new Map(
  Object.entries({
    roll: "#f4ecdf",
    spin: "#bfe9ff",
    thrust: "#8fd8ff",
    firestorm: "#ff8a3c",
    blast: "#ffb050",
    grenade: "#ffb050",
    missile: "#ffb050",
    mine: "#ffb050",
    arrow: "#f4ecdf",
    ballista: "#f4ecdf",
    war_cry: "#ffe066",
    first_aid: "#6dffb0",
    medic_box: "#6dffb0",
    resupply: "#ffd27a",
    ammo_crate: "#ffd27a",
  }),
);

/** A skill's colour. One with no colour of its own gets that of the NPCs' skills. @param {string} skill */
export const skillColour = (skill) => COLOURS.get(skill) ?? "#ff4f5e";

/** @param {Pen} pen @param {Volume} volume */
function traceVolume(pen, { shape, radius, from = 0, sweep = TAU, start = 0, length = 1 }) {
  if (shape === "cone") {
    const near = (radius * start) / length;
    trace(pen, [start, near, length, radius, length, -radius, start, -near]);
  } else {
    trace(pen, shape === "sector" ? [0, 0] : []);
    pen.arc(0, 0, radius, from, from + sweep);
  }
  pen.closePath();
}

/** An outline that fills until the targeting time, then a flash that fades. @param {Pen} pen @param {Cast} cast @param {Time} time @param {MapClient} world @param {number} now */
function drawTime(pen, cast, { volume, offset, around, at: tick, damage }, world, now) {
  const centre = around === "struck" ? cast.struck : cast.ghost;
  const elapsed = (world.newestTickAt(now) - cast.started.tick) / TICKS_PER_MS;
  const due = tick / TICKS_PER_MS;
  const fade = (elapsed - due) / FADE_MS;
  const hasEndedEarly = fade < 0 && cast.ghost.cast !== cast.started;
  if (!volume || !centre || fade > 1 || hasEndedEarly) return;
  const { x, y } = centre === cast.ghost && world.isThreat(centre) ? centre.reported : centre.motion;
  at(pen, x, y, cast.angle, () => {
    const colour = skillColour(cast.skill.name);
    const strength = (fade < 0 ? 0.2 + (0.25 * elapsed) / due : 1 - fade) * (damage > 0 ? 1 : 0.5) * cast.weight;
    pen.translate(offset[0], offset[1]);
    const light = pen.createRadialGradient(0, 0, 0, 0, 0, volume.length ?? volume.radius);
    light.addColorStop(0, `${colour}18`);
    light.addColorStop(1, `${colour}a0`);
    pen.fillStyle = light;
    pen.strokeStyle = colour;
    pen.lineWidth = 0.09;
    pen.globalAlpha = strength;
    traceVolume(pen, volume);
    pen.fill();
    pen.globalAlpha = Math.min(strength * 1.6, 1);
    pen.stroke();
  });
}

/** A streak behind a dash, and a ring for as long as nothing can hurt its creature. @param {Pen} pen @param {Cast} cast @param {number} now */
function drawDodge(pen, { ghost, started, skill: { dash, invulnerable }, angle }, now) {
  if (ghost.cast !== started) return;
  const ticks = (now - started.at) * TICKS_PER_MS;
  at(pen, ghost.motion.x, ghost.motion.y, angle, () => {
    if (dash && ticks < dash.ticks) line(pen, "#f4ecdf50", 0.9, (-dash.distance * ticks) / dash.ticks / 2, 0, 0, 0);
    if (invulnerable && ticks >= invulnerable.from && ticks <= invulnerable.to) ring(pen, "#bfe9ff", 0.16, 0, 0, 1.05);
  });
}

export class Effects {
  /** @type {Cast[]} */
  casts = [];
  /** @type {{ x: number, y: number, angle: number, speed: number, startedAt: number, until: number }[]} */
  shots = [];
  /** @type {{ x: number, y: number, text: string, colour: string, hurt: boolean, until: number }[]} */
  numbers = [];

  /** @param {Message} message @param {MapClient} world @param {number} now */
  apply(message, world, now) {
    const ghost = "id" in message ? world.ghosts.get(message.id) : undefined;
    if (!ghost || !world.catalog) return;
    if (message.type === "casting") {
      this.showCast(ghost, world);
    } else if (message.type === "shot") {
      const { origin, velocity, range } = message;
      const angle = Math.atan2(velocity.y, velocity.x);
      const speed = Math.hypot(velocity.x, velocity.y) / 1000;
      this.shots.push({ ...origin, angle, speed, startedAt: now, until: now + Math.min(range / speed, 5000) });
    } else if (message.type === "hurt") {
      // The server does not say whom a skill struck first, but that one's wound does.
      for (const cast of this.casts) if (cast.ghost.id === message.source) cast.struck ??= ghost;
      const taken = world.isOwn(ghost.id);
      const dealt = world.isOwn(message.source);
      this.#addNumber(ghost, message.amount, taken ? "#ff7a70" : "#ffe066", taken || dealt, now);
    } else if (message.type === "healed" && message.amount > 0 && ghost === world.own) {
      this.#addNumber(ghost, -message.amount, "#6dffb0", true, now);
    }
  }

  /** Shows a ghost's last skill, unless it is shown already, as the player's own is. @param {Ghost} ghost @param {MapClient} world */
  showCast(ghost, world) {
    const started = ghost.cast;
    const skill = started && world.catalog?.skills[started.skill];
    if (!started || !skill || this.casts.some((cast) => cast.started === started)) return;
    const angle = Math.atan2(started.aim.y, started.aim.x);
    const until = started.at + (skill.times.at(-1)?.at ?? 0) / TICKS_PER_MS + FADE_MS;
    // In a crowd, one's own skills and the beasts' must stand out.
    const stands = world.isOwn(ghost.id) || world.archetypeOf(ghost)?.kind === "npc";
    this.casts.push({ ghost, started, skill, angle, until, weight: stands ? 1 : 0.45 });
  }

  /** @param {{ x: number, y: number }} place @param {string} text @param {number} now */
  showGain({ x, y }, text, now) {
    this.numbers.push({ x, y, text, colour: "#ffd76a", hurt: true, until: now + NUMBER_MS });
  }

  /** @param {number} now */
  expire(now) {
    /** @type {<T extends { until: number }>(effects: T[]) => T[]} */
    const live = (effects) => effects.filter(({ until }) => until > now).slice(-MAX_OF_EACH);
    this.casts = live(this.casts);
    this.shots = live(this.shots);
    this.numbers = live(this.numbers);
  }

  /** @param {Pen} pen @param {MapClient} world @param {number} now */
  drawVolumes(pen, world, now) {
    for (const cast of this.casts) {
      drawDodge(pen, cast, now);
      for (const time of cast.skill.times) drawTime(pen, cast, time, world, now);
    }
  }

  /** @param {Pen} pen @param {number} now */
  drawAbove(pen, now) {
    for (const { x, y, angle, speed, startedAt } of this.shots) {
      const flown = (now - startedAt) * speed;
      at(pen, x, y, angle, () => {
        line(pen, "#ffe9b850", 0.22, Math.max(flown - 4.5, 0), 0, flown, 0);
        line(pen, "#fffaf0", 0.1, Math.max(flown - 1.3, 0), 0, flown, 0);
        glow(pen, "#ffe9b890", flown, 0, 0.6);
      });
    }
    for (const { x, y, text, colour, hurt, until } of this.numbers) {
      const age = 1 - (until - now) / NUMBER_MS;
      pen.globalAlpha = Math.min(2.5 * (1 - age), 1);
      for (let spark = 0; hurt && age < 0.4 && spark < 6; spark++) {
        const angle = hash(until, spark) * TAU;
        const reach = Math.sqrt(age) * (2 + 2 * hash(spark, until));
        disc(pen, "#ffe0a0", x + Math.cos(angle) * reach, y + Math.sin(angle) * reach, 0.3 * (0.4 - age));
      }
      if (text) label(pen, text, colour, x + (hash(until, 9) - 0.5) * 4 * Math.sqrt(age), y + 1 + 2.6 * age, 19);
    }
    pen.globalAlpha = 1;
  }

  /** @param {Ghost} ghost @param {number} damage @param {string} colour @param {boolean} personal @param {number} now */
  #addNumber({ motion: { x, y } }, damage, colour, personal, now) {
    const text = damage >= 0 ? `${damage}` : `+${-damage}`;
    const until = now + NUMBER_MS - Math.random() * 50;
    this.numbers.push({ x, y, text: personal ? text : "", colour, hurt: damage >= 0, until });
  }
}
