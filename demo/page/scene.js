// Draws one frame of the world, with the player in the middle.
import { BackgroundPainter, drawHealthBar } from "./background.js";
import { Ground } from "./ground.js";
import { Labels } from "./labels.js";
import { isBotName } from "./login.js";
import { TAU, at, box, disc, factionColour, glow, label, penOf, ring, shape, title } from "./paint.js";
import { drawZones } from "./radar.js";
import { drawCreature } from "./sprites.js";
import { distance } from "../../protocol/js/map.js";

/** @import { Game } from "./game.js" */
/** @import { Archetype, Catalog, Door, Ghost, MapClient } from "../../protocol/js/map.js" */
/** @import { Pen } from "./paint.js" */

const VIEW_HEIGHT_METRES = 42;
/** What is this far off the screen may still reach into it. */
const MARGIN_METRES = 8;
const MIN_ZOOM_FOR_PLATES = 0.55;
const SPEECH_GAP_PIXELS = 18;
const SPEECH_MS = 5000;
const LAYERS = ["spawner", "deployable", "vehicle", "part", "npc", "player", "camera", "grenade", "missile"];
const AURAS = new Map([
  ["burning", "#ff7a2ca0"],
  ["fury", "#ffe06670"],
  ["dazed", "#c59bff80"],
  ["mending", "#6dffb070"],
]);

/** Where the player looks from. @param {Game} game */
export const eyeOf = ({ world }) => world.mount?.motion ?? world.motion;

/** @param {Pen} pen @param {Catalog["portals"][number]} portal @param {number} now */
function drawPortal(pen, { at: [x, y], radius, to }, now) {
  glow(pen, "#a06bffa0", x, y, radius * 2.6);
  disc(pen, "#1c1140", x, y, radius);
  glow(pen, "#7df0ffe0", x, y, radius * 0.9);
  for (let arm = 0; arm < 9; arm++) {
    const angle = now / (350 + 110 * arm) + arm * 2.1;
    ring(pen, arm % 2 ? "#c9a6ffc0" : "#b8f7ffc0", 0.12, x, y, (radius * (arm + 2)) / 11, angle, angle + 2);
  }
  for (let stone = 0; stone < 10; stone++)
    at(pen, x, y, (stone * TAU) / 10, () => box(pen, "#cdb9d5", radius + 0.2, 0, 0.55, 1.2, 0.15));
  label(pen, `To ${title(to)}`, "#e2d0ff", x, y + radius + 1.1, 14);
}

/** Planks with iron bands, or the threshold alone. @param {Pen} pen @param {Door} door */
function drawDoor(pen, { at: [x, y], size: [length, width], facing, open }) {
  at(pen, x, y, facing, () => {
    box(pen, open ? "#1b122640" : "#1b1226", 0, 0, length, width + 0.2);
    if (open) return;
    box(pen, "#a8703c", 0, 0, length - 0.2, width);
    for (let along = 1 - length / 2; along < length / 2; along += 1) box(pen, "#3a2c3c", along, 0, 0.14, width, 0);
  });
}

/** @param {Pen} pen @param {Labels} labels @param {Ghost} ghost @param {Archetype} archetype @param {string} colour @param {MapClient} world @param {number} now */
function drawPlate(pen, labels, ghost, archetype, colour, world, now) {
  const driver = archetype.kind === "vehicle" ? world.ghosts.get(ghost.condition.partner) : undefined;
  const { name, speech } = driver ?? ghost;
  const x = ghost.motion.x;
  const y = ghost.motion.y + archetype.cylinders[0][3] + (driver ? 1.2 : 0.8);
  if (archetype.animations.length === 0) drawHealthBar(pen, colour, x, y, world.healthShareOf(ghost));
  const isOwn = (driver ?? ghost) === world.own;
  const rank = isOwn ? 0 : isBotName(name) ? 2 : 1;
  if (name && !ghost.condition.dead) labels.add(name, isOwn ? "#ffffff" : colour, x, y + 0.3, isOwn ? 14 : 12, rank);
  if (now < speech.at + SPEECH_MS) {
    // The gap is in pixels, so that speech clears the name at any zoom.
    const gap = (SPEECH_GAP_PIXELS * devicePixelRatio) / pen.getTransform().a;
    const quote = `“${speech.text.replace(/^(.{48}).+/u, "$1…")}”`;
    labels.add(quote, "#fff6e4", x, y + 0.3 + gap, 13, rank - 0.5);
  }
}

export class Scene {
  #pen;
  #zoom = 1;
  #background = new BackgroundPainter();
  /** @type {Map<string, Ground>} */
  #grounds = new Map();

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#pen = penOf(canvas);
  }

  /** @param {Game} game @param {Catalog} catalog @param {number} zoom @param {number} now */
  draw(game, catalog, zoom, now) {
    const pen = this.#pen;
    const eye = eyeOf(game);
    this.#zoom = Math.abs(zoom - this.#zoom) < 0.01 ? zoom : this.#zoom + (zoom - this.#zoom) * 0.3;
    const [across, up] = this.#frame(eye);
    const ground = this.#grounds.get(catalog.map) ?? new Ground(catalog);
    this.#grounds.set(catalog.map, ground);
    ground.draw(pen, now);
    at(pen, eye.x, eye.y, game.world.motion.facing, () => {
      // The zones lie beyond the screen until the player zooms out.
      if (Math.hypot(across, up) > catalog.view.near + 15) drawZones(pen, catalog.view, 0.3);
      ring(pen, "#ffffff70", 0.07, 0, 0, 1.25);
      shape(pen, "#ffffffb0", 2.5, 0, 2, 0.28, 2.12, 0, 2, -0.28);
    });
    for (const door of catalog.terrain?.doors ?? []) drawDoor(pen, door);
    for (const portal of catalog.portals) drawPortal(pen, portal, now);
    game.effects.drawVolumes(pen, game.world, now);
    const figures = [...game.world.background.values()].filter(
      ({ motion }) => Math.abs(motion.x - eye.x) < across && Math.abs(motion.y - eye.y) < up,
    );
    this.#background.draw(pen, figures, catalog, this.#zoom >= MIN_ZOOM_FOR_PLATES, now);
    const inSight = [...game.world.ghosts.values()].filter(
      ({ motion }) => distance(motion, eye) < Math.hypot(across, up),
    );
    this.#drawGhosts(inSight, game.world, catalog, now);
    game.effects.drawAbove(pen, now);
  }

  /**
   * Clears the canvas and sets it to metres. Returns how far the screen reaches.
   * @param {{ x: number, y: number }} eye
   */
  #frame({ x, y }) {
    const pen = this.#pen;
    const canvas = pen.canvas;
    const [width, height] = [innerWidth, innerHeight].map((side) => Math.max(Math.round(side * devicePixelRatio), 1));
    if (canvas.width !== width || canvas.height !== height) {
      canvas.width = width;
      canvas.height = height;
    }
    const scale = (height / VIEW_HEIGHT_METRES) * this.#zoom;
    pen.resetTransform();
    pen.clearRect(0, 0, width, height);
    // Whole pixels let the ground be copied as it is.
    pen.setTransform(scale, 0, 0, -scale, Math.round(width / 2 - x * scale), Math.round(height / 2 + y * scale));
    pen.lineCap = "round";
    pen.lineJoin = "round";
    return [width, height].map((side) => side / scale / 2 + MARGIN_METRES);
  }

  /** @param {Ghost[]} ghosts @param {MapClient} world @param {Catalog} catalog @param {number} now */
  #drawGhosts(ghosts, world, catalog, now) {
    const isDriver = (/** @type {Ghost} */ ghost) =>
      world.archetypeOf(world.ghosts.get(ghost.condition.partner))?.kind === "vehicle";
    const drawn = ghosts
      .map((ghost) => {
        const archetype = catalog.creatures[ghost.archetype];
        const layer = ghost.condition.dead ? 0 : LAYERS.indexOf(archetype.kind);
        return { ghost, archetype, layer, colour: factionColour(catalog.factions[ghost.condition.faction]?.name) };
      })
      .filter(
        ({ ghost, archetype }) =>
          archetype.kind !== "spawner" &&
          archetype.cylinders.length > 0 &&
          !(archetype.kind === "player" && isDriver(ghost)),
      )
      // The player is drawn over others of its layer, so that a crowd does not bury it.
      .sort((a, b) => a.layer - b.layer || Number(a.ghost === world.own) - Number(b.ghost === world.own));
    for (const { ghost, archetype, colour } of drawn) {
      for (const status of ghost.condition.statuses) {
        const aura = AURAS.get(catalog.statuses[status]) ?? "#ffffff40";
        glow(this.#pen, aura, ghost.motion.x, ghost.motion.y, 1.8 + 0.2 * Math.sin(now / 90));
      }
      drawCreature(this.#pen, ghost, archetype, colour, world, now);
    }
    if (this.#zoom < MIN_ZOOM_FOR_PLATES) return;
    const labels = new Labels();
    for (const { ghost, archetype, colour } of drawn) {
      drawPlate(this.#pen, labels, ghost, archetype, colour, world, now);
    }
    labels.draw(this.#pen);
  }
}
