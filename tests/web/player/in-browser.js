// Serves the session scenarios with clients in a browser.
//
//   node in-browser.js chromium|firefox
import { createInterface } from "node:readline";

import { runInBrowser } from "../browser.js";

const SCRIPT = `
  import { serve } from "/tests/web/player/clients.js";
  globalThis.onLine = serve(WebSocket, console.log);
`;

const page = await runInBrowser(process.argv[2], SCRIPT, console.log);
createInterface(process.stdin).on("line", page.send).on("close", page.stop);
