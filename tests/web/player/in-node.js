// Serves the session scenarios with clients in this Node.
import { createInterface } from "node:readline";

import { WebSocket } from "../support.js";
import { serve } from "./clients.js";

createInterface(process.stdin)
  .on("line", serve(WebSocket, console.log))
  .on("close", () => process.exit());
