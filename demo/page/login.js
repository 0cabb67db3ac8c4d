// Asks the demo's login service for a token.

const TIMEOUT_MS = 5000;

/** The login service will not have this name. Its message is for the person. */
export class NameRefused extends Error {}

/**
 * @typedef {object} Login
 * @property {string} gateway
 * @property {string} token
 * @property {string} run Differs each time that the demo is started.
 */

/** @param {string} name @returns {Promise<Login>} */
export async function logIn(name) {
  const response = await fetch("/login", { method: "POST", body: name, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 400) throw new NameRefused(await response.text());
  if (!response.ok) throw new Error(`the login service answered ${response.status}`);
  return response.json();
}

/** The login service gives these names to no person. @param {string} name */
export const isBotName = (name) => /^bot\d+$/.test(name);
