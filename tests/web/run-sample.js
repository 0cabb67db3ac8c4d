// Runs the first JavaScript sample of a Markdown page, with what a browser and a login service would give it.
//
//   node run-sample.js PAGE LIBRARY GATEWAY_URL TOKEN
import { readFileSync } from "node:fs";
import { register } from "node:module";
import { pathToFileURL } from "node:url";
import { WebSocket } from "ws";

const [page, library, gatewayUrl, token] = process.argv.slice(2);

/**
 * @param {string} source
 * @returns {string}
 */
const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;

// A sample imports only the client, by the name of its file or of its package.
const libraryUrl = JSON.stringify(pathToFileURL(library).href);
register(
  asModule(`export const resolve = (name, context, next) =>
    next(["./fangate.js", "fangate-client"].includes(name) ? ${libraryUrl} : name, {});`),
);

// Whichever host the sample names, it reaches the test's gateway.
globalThis.WebSocket = class extends WebSocket {
  /**
   * @param {string} _url
   * @param {string | string[]} protocols
   */
  constructor(_url, protocols) {
    super(gatewayUrl, protocols);
  }
};
globalThis.fetch = async () => new Response(token);

const [, sample] = readFileSync(page, "utf8").match(/^```js\n(.*?)^```$/ms);
await import(asModule(sample));
