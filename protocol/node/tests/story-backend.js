// The story backend on the Node SDK. tests/system/sdk_stories/story_backend.rs says what that is.
import { createInterface } from "node:readline";

import { Backend, Batch, Directory, LazyChannel } from "fangate-backend";

const KEPT_LIFETIME_MS = 3_600_000;

const handles = new Map();
const users = new Map();
const watches = new Map();
/** The users so far of each list that is not complete. */
const lists = new Map();
const lazy = new LazyChannel(1);
const batch = new Batch();
let backend;

function report(event, fields) {
  console.log(JSON.stringify({ event, ...fields }));
}

function start({ name, key, gateways, takeover, awayEvents, lagEvents, nats, epoch }) {
  backend = new Backend(name, {
    key,
    gateways,
    takeover,
    awayEvents,
    lagEvents,
    discover: nats && new Directory({ urls: [nats] }),
    claim: epoch && { authority: 1, epoch },
    minRedialMs: 10,
    maxRedialMs: 100,
  });
  listen();
}

async function listen() {
  for await (const event of backend) hear(event);
}

function hear(event) {
  const { type, handle, channel } = event;
  switch (type) {
    case "linkDown":
      if (event.link !== undefined) report(type, event);
      break;
    case "attached":
    case "transferOffered":
      handles.set(event.user, handle);
      users.set(handle, event.user);
      report(type, { ...event, handle: undefined, state: event.state.toString() });
      break;
    case "members":
      hearPage(event);
      break;
    case "memberJoined":
      report("joined", { channel, user: event.member.user });
      break;
    case "memberLeft":
      report("left", { channel, user: event.user });
      break;
    default:
      report(type, { ...event, handle: undefined, user: users.get(handle), payload: event.payload?.toString() });
  }
}

function hearPage({ id, channel, members, isLast }) {
  const list = lists.get(id);
  for (const { user } of members) {
    if (list) list.push(user);
    else report("joined", { channel, user });
  }
  if (list && isLast) report("members", { channel, users: list.sort() });
}

async function obey(command) {
  const { channel, key, user, reason, detail } = command;
  const client = handles.get(user);
  const clients = command.users?.map((name) => handles.get(name));
  const except = handles.get(command.except);
  const actions = {
    start: () => start(command),
    send: () => batch.send(client, command),
    multicast: () => batch.multicast(clients, command),
    publish: () => batch.publish(channel, command, { except }),
    hurry: () => batch.hurry(clients),
    join: () => batch.join(channel, clients),
    leave: () => batch.leave(channel, clients),
    closeChannel: () => batch.closeChannel(channel),
    lazyInsert: () => lazy.add(client),
    lazyRemove: () => lazy.delete(client),
    lazyPublish: () => lazy.publish(batch, command, { except }),
    kick: () => batch.kick(client, reason, detail),
    kickUser: () => batch.kickUser(user, reason, detail),
    transfer: () => batch.transfer(client, command.address, command.state),
    accept: () => batch.acceptTransfer(client),
    refuse: () => batch.refuseTransfer(client, detail),
    setGateways: () => backend.setGateways(command.gateways),
    flood: () => flood(client, command),
    keep: () => batch.keep(channel, command, { key, lifetimeMs: KEPT_LIFETIME_MS }),
    forget: () => batch.forget(channel, key),
    watch: () => watches.set(channel, backend.watch(channel)),
    unwatch: () => backend.unwatch(watches.get(channel)),
    members: () => lists.set(backend.listMembers(channel), []),
  };
  await actions[command.do]();
  try {
    await backend.flush(batch);
  } catch (error) {
    report(error.code);
  }
}

async function flood(client, { count, bytes }) {
  const payload = Buffer.alloc(bytes);
  for (let kind = 0; kind < count; kind++) {
    batch.send(client, { kind, payload });
    await backend.flush(batch);
  }
}

for await (const line of createInterface(process.stdin)) {
  const command = JSON.parse(line);
  if (command.do === "shutdown") {
    report("shutDown", { clean: await backend.shutdown({ timeoutMs: 10_000 }) });
    break;
  }
  await obey(command);
}
process.exit();
