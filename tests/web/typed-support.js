// The files and the running server that `.ci/types` provides.
import { Client } from "../../protocol/js/fangate.js";
import { MapClient } from "../../protocol/js/map.js";
import { WebSocket } from "./support.js";

export const fixtures = process.env.TYPED_FIXTURES;

export const load = (name) => import(`${fixtures}/${name}.mjs`);

/** Gives a client that is on the map, and has a map client as any game's has. */
export async function logIn(t) {
  const client = new Client(process.env.TYPED_URL, { token: process.env.TYPED_TOKEN, WebSocket });
  t.after(() => client.close());
  await new Promise((resolve, reject) => {
    client.on("closed", reject);
    MapClient.follow(client, { onMessage: ({ type }) => type === "welcome" && resolve() });
  });
  return client;
}
