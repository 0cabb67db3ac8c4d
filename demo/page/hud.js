// The panels around the world. Everything is set as text, never as markup.
import { skillColour } from "./effects.js";
import { TICKS_PER_MS, distance } from "../../protocol/js/map.js";
import { penOf, title } from "./paint.js";
import { drawRadar } from "./radar.js";
import { eyeOf } from "./scene.js";

/** @import { Game } from "./game.js" */
/** @import { Catalog, Skill } from "../../protocol/js/map.js" */
/** @import { Score } from "./score.js" */

const BOSS_BAR_METRES = 35;
/** How far from its rim a portal gets a hint. */
const PORTAL_HINT_METRES = 4;
const DOOR_HINT_METRES = 6;
/** Rates over less time than this are mostly noise. */
const MIN_RATE_MS = 900;
/** Shown in place of a figure that is not known. */
const UNKNOWN = "–";
const SVG = "http://www.w3.org/2000/svg";
/** The skills' icons, drawn on a grid of 24 by 24. */
const ICONS = new Map(
  Object.entries({
    roll: "M2 19h7M2 15h4M21 12a6 6 0 1 1-3-5.2M19 3l-.5 4.2L14.5 6",
    spin: "M20 12a8 8 0 1 1-3-6.2M18 2l-.5 4.5L13 6M12 12h.01",
    thrust: "M4 20L20 4v5L9 18M20 4h-5L6 15M4 13l7 7",
    firestorm: "M12 2c1 5 7 7 7 13a7 7 0 0 1-14 0c0-3 2-4 3-6 0 2 1 3 2 3 1-3 0-6 2-10z",
    grenade: "M17 15a6 6 0 1 1-12 0 6 6 0 0 1 12 0M15 10l3-3M18 3v1M21 7h1M21 4l.5-.5",
    missile: "M21 3c-6 0-10 4-12 9l3 3c5-2 9-6 9-12M9 12H5l3-4h3M12 15v4l4-3v-3M7 17l-4 4",
    medic_box: "M4 5h16v15H4zM12 9v7M8.5 12.5h7",
    ammo_crate: "M4 5h16v15H4zM8.5 9v7M12 9v7M15.5 9v7",
    mine: "M4 18h16M6 18a6 6 0 0 1 12 0M12 9V5M6 11L4 8M18 11l2-3",
    war_cry: "M3 10v4h4l6 5V5l-6 5zM17 9a4 4 0 0 1 0 6M19 5a9 9 0 0 1 0 14",
  }),
);
const ARROW_ICON = "M4 20L20 4M14 4h6v6M4 16h4v4M7 13h4v4";

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id @param {string | number} value */
export function show(id, value) {
  if (element(id).textContent !== `${value}`) element(id).textContent = `${value}`;
}

/** @param {number} count */
function bytes(count) {
  const power = Math.min(Math.floor(Math.log10(Math.max(Math.abs(count), 1)) / 3), 3);
  return `${(count / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB"][power]}`;
}

/** @param {string} text @param {string} bar @param {number} health @param {number} full */
function showMeter(text, bar, health, full) {
  show(text, `${health.toLocaleString("en")} / ${full.toLocaleString("en")}`);
  element(bar).style.width = `${(100 * health) / full}%`;
}

/** @param {Game} game @param {Catalog} catalog @param {Score} score */
function showSelf({ world }, catalog, score) {
  const body = world.archetypeOf(world.mount)?.health ? world.mount : world.own;
  if (!body) return;
  showMeter("health", "health-bar", body.health, world.maxHealthOf(body));
  show("place", `${catalog.map} · ${world.motion.x.toFixed(0)}, ${world.motion.y.toFixed(0)}`);
  show("statuses", body.condition.statuses.map((status) => catalog.statuses[status]).join(" · "));
  const { damage, kills, points } = score.totals;
  for (const [id, value] of Object.entries({ ammo: world.ammo, damage, kills, points })) {
    show(id, value.toLocaleString("en"));
  }
  document.body.classList.toggle("dead", body.condition.dead);
}

/** @param {Game} game @param {Catalog} catalog @param {number} now */
function showNetwork(game, catalog, now) {
  const { world, totals } = game;
  const staleMs = game.staleMs(now);
  document.body.classList.toggle("stale", staleMs > 0);
  const everybody = [...world.everybody()];
  const idle = everybody.filter(({ condition }) => condition.idle).length;
  show("range", `${catalog.view.range} m`);
  show("ghosts", `${everybody.length} (${idle} idle)`);
  show("background", String(world.background.size));
  if (staleMs > 0) show("latency", `no answer for ${(staleMs / 1000).toFixed(0)} s`);
  else show("latency", Number.isNaN(world.roundTripMs) ? UNKNOWN : `${world.roundTripMs.toFixed(0)} ms`);
  const first = totals[0];
  const last = totals.at(-1);
  const spanMs = last && staleMs === 0 ? last.at - first.at : 0;
  /** @param {"linkBytes" | "deliveredBytes"} count */
  const rate = (count) =>
    last && spanMs >= MIN_RATE_MS ? `${bytes((1000 * (last[count] - first[count])) / spanMs)}/s` : UNKNOWN;
  show("link-rate", rate("linkBytes"));
  show("delivered-rate", rate("deliveredBytes"));
  if (!last) return;
  show("players", last.players);
  const saved = last.deliveredBytes - last.linkBytes;
  show("saved", saved > 0 ? `${bytes(saved)} · ${((100 * saved) / last.deliveredBytes).toFixed(0)}%` : "nothing yet");
}

/** @param {Game} game @param {Catalog} catalog */
function showBoss({ world }, catalog) {
  const boss = [...world.ghosts.values()].find(
    (ghost) =>
      catalog.creatures[ghost.archetype].animations.length > 0 &&
      distance(ghost.motion, world.motion) < BOSS_BAR_METRES,
  );
  element("boss").hidden = !boss;
  if (!boss) return;
  show("boss-name", title(catalog.creatures[boss.archetype].name));
  showMeter("boss-health", "boss-bar", boss.health, world.maxHealthOf(boss));
}

/** @param {Game} game @param {Catalog} catalog @param {number} now */
function hint(game, catalog, now) {
  const { world, news } = game;
  if (game.isMapSilent(now)) return "The map server is not answering.";
  if (game.staleMs(now) > 0) return "Waiting for an answer…";
  if (news.until > now) return news.text;
  if (world.own?.condition.dead) return "You have fallen, and will be back in a moment.";
  const portal = catalog.portals.find(
    ({ at: [x, y], radius }) => distance({ x, y }, world.motion) < radius + PORTAL_HINT_METRES,
  );
  const isDriving = world.archetypeOf(world.mount)?.kind === "vehicle";
  if (portal && isDriving) return "A wagon cannot pass the portal. Press E to go on foot.";
  if (world.own?.condition.partner) return "Press E to leave.";
  if (portal) return `Walk into the portal to go to ${title(portal.to)}.`;
  const isAtClosedDoor = catalog.terrain?.doors?.some(
    ({ at: [x, y], door, open }) => door === "kennel" && !open && distance({ x, y }, world.motion) < DOOR_HINT_METRES,
  );
  if (isAtClosedDoor) return "This door opens when a jackal dies.";
  const isAtHand = (/** @type {string} */ kind, most = Infinity) =>
    [...world.ghosts.values()].some(({ archetype, motion, condition }) => {
      const { kind: itsKind, reach } = catalog.creatures[archetype];
      const isFree = !condition.partner && !condition.dead;
      return itsKind === kind && isFree && distance(motion, world.motion) < Math.min(reach, most);
    });
  if (isAtHand("vehicle")) return "Press E to drive.";
  return isAtHand("camera", 8) ? "Press C to look from the tower." : "";
}

/** @param {Skill} skill @param {number} slot */
function skillButton({ name, cooldown, ammo, dash }, slot) {
  const icon = document.createElementNS(SVG, "svg");
  const path = document.createElementNS(SVG, "path");
  icon.setAttribute("viewBox", "0 0 24 24");
  icon.setAttribute("stroke", skillColour(name));
  icon.appendChild(path).setAttribute("d", ICONS.get(name) ?? ARROW_ICON);
  const tip = `${title(name)}: ${(cooldown / 60).toFixed(1)} s${ammo ? `, ${ammo} ammo` : ""}`;
  const button = Object.assign(document.createElement("button"), { className: "skill", title: tip, tabIndex: -1 });
  const key = Object.assign(document.createElement("b"), { textContent: dash ? "␣" : `${(slot + 1) % 10}` });
  button.append(key, icon, Object.assign(document.createElement("span"), { textContent: title(name) }));
  return button;
}

export class Hud {
  #radar = penOf(/** @type {HTMLCanvasElement} */ (element("radar")));
  /** @type {number[]} */
  #skills = [];
  /** @type {HTMLButtonElement[]} */
  #buttons = [];
  #clickSkill;

  /** @param {(slot: number) => void} clickSkill */
  constructor(clickSkill) {
    this.#clickSkill = clickSkill;
    // A button that took the focus would be pressed again by the space bar.
    element("skills").addEventListener("mousedown", (event) => event.preventDefault());
    this.showAbsence();
  }

  /** For the time between maps, or without a connection. */
  showAbsence() {
    document.body.classList.add("stale");
    for (const id of ["ghosts", "background", "players", "latency", "link-rate", "delivered-rate", "saved"])
      show(id, UNKNOWN);
    show("hint", "");
    element("boss").hidden = true;
  }

  /** @param {Game} game @param {Catalog} catalog @param {Score} score @param {number} now */
  draw(game, catalog, score, now) {
    showSelf(game, catalog, score);
    showNetwork(game, catalog, now);
    showBoss(game, catalog);
    show("hint", hint(game, catalog, now));
    this.#showSkills(game, catalog, now);
    drawRadar(this.#radar, game, catalog, eyeOf(game));
  }

  /** @param {Game} game @param {Catalog} catalog @param {number} now */
  #showSkills(game, catalog, now) {
    if (this.#skills !== game.skills) {
      this.#skills = game.skills;
      this.#buttons = game.skills.map((skill, slot) => skillButton(catalog.skills[skill], slot));
      for (const [slot, button] of this.#buttons.entries()) button.onclick = () => this.#clickSkill(slot);
      element("skills").replaceChildren(...this.#buttons);
    }
    for (const [slot, skill] of this.#skills.entries()) {
      const { cooldown, ammo } = catalog.skills[skill];
      const ticksLeft = Math.max((game.world.readyAt.get(skill) ?? 0) - now, 0) * TICKS_PER_MS;
      this.#buttons[slot].style.setProperty("--ready", (1 - ticksLeft / Math.max(cooldown, 1)).toFixed(2));
      this.#buttons[slot].disabled = game.world.ammo < ammo;
    }
  }
}
