// Keeps a client logged in to whichever demo runs on this port, and finds out why when it cannot.
import { Client, Reason, SendError } from "../../protocol/js/fangate.js";
import { element } from "./hud.js";
import { delayedWebSocket } from "./latency.js";

/** @import { Outgoing } from "../../protocol/js/map.js" */
/** @import { Login } from "./login.js" */

const ROUTE = "world";
/** The demo is on this machine, so asking often costs nobody anything. */
const RETRY_MS = 1000;
const IS_LOST = "The connection was lost. Trying again…";
const IS_OFFLINE = "This browser is offline. The game goes on when it is back.";
const DEMO_IS_AWAY = `The demo is not answering. If it has stopped, start it with “fangate demo --port\u00a0${location.port}”, and this page will join it.`;

/**
 * @typedef {object} Listener
 * @property {(client: Client, run: string) => void} start A new client has begun to log in to this run of the demo.
 * @property {(cause: string) => void} trouble The connection does not work, as these words explain. Empty once it does.
 * @property {() => void} lose The session has ended, and a new login will follow.
 * @property {(cause: string) => void} end The gateway has ended the session for good.
 */

export class Connection {
  /** @type {Client | undefined} */
  #client;
  #run = "";
  /** Whether the client waits for a login or a resume. Meanwhile this class asks the login service what is wrong. */
  #isWaiting = true;
  #socketClass = delayedWebSocket(/** @type {HTMLSelectElement} */ (element("added-latency")));
  #logIn;
  #listener;

  /** @param {() => Promise<Login>} logIn @param {Listener} listener */
  constructor(logIn, listener) {
    this.#logIn = logIn;
    this.#listener = listener;
    void this.#watch();
  }

  /** Sends a message, and returns whether it was queued. @param {Outgoing} message */
  send([kind, payload]) {
    try {
      this.#client?.send(ROUTE, kind, payload);
      return this.#client !== undefined;
    } catch (error) {
      // The client's events tell the person what is wrong.
      if (error instanceof SendError) return false;
      throw error;
    }
  }

  /** A WebSocket never says why it failed, but the login service's answer does. */
  async #watch() {
    if (this.#isWaiting) {
      const login = await this.#logIn().catch(() => undefined);
      // The session may have resumed during the request.
      if (this.#isWaiting) this.#judge(login);
    }
    setTimeout(() => this.#watch(), RETRY_MS);
  }

  /** @param {Login | undefined} login */
  #judge(login) {
    if (!login) this.#listener.trouble(navigator.onLine ? DEMO_IS_AWAY : IS_OFFLINE);
    else if (login.run === this.#run) this.#listener.trouble(IS_LOST);
    else this.#join(login);
  }

  /** Each run of the demo has other keys, and its gateway may have another address. @param {Login} login */
  #join({ gateway, run }) {
    this.#client?.close();
    this.#listener.lose();
    this.#listener.trouble("Connecting…");
    const token = async () => {
      const fresh = await this.#logIn();
      if (fresh.run !== run) throw new Error("the demo has been started again");
      return fresh.token;
    };
    const client = new Client(gateway, { token, maxBackoffMs: RETRY_MS, WebSocket: this.#socketClass });
    this.#client = client;
    this.#run = run;
    client.on("connected", () => this.#stopWaiting());
    client.on("resumed", () => this.#stopWaiting());
    client.on("interrupted", () => this.#wait());
    client.on("reconnecting", () => {
      this.#listener.lose();
      this.#wait();
    });
    client.on("closed", ({ reason, message }) => {
      // Only this class closes a client as normal, when it joins another run.
      if (reason === Reason.NORMAL) return;
      this.#isWaiting = false;
      if (reason === Reason.REPLACED)
        this.#listener.end("This name is playing in another tab. Reload to play it here.");
      else this.#listener.end(`The gateway ended this session: ${message}. Reload to play again.`);
    });
    this.#listener.start(client, run);
  }

  #wait() {
    if (!this.#isWaiting) this.#listener.trouble(IS_LOST);
    this.#isWaiting = true;
  }

  #stopWaiting() {
    this.#isWaiting = false;
    this.#listener.trouble("");
  }
}
