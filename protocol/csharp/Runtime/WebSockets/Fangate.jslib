// The browser's WebSocket for Unity's WebGL builds. BrowserSocket.cs is the other side.
// An address arrives as a signed 32-bit number, so `>>> 0` makes one above 2 GiB positive again.
/* global mergeInto, LibraryManager, autoAddDeps, HEAPU8, fangateSockets */
const FangateLibrary = {
  // Emscripten copies this object as text, so it holds only literals. A closed socket has no entry.
  $fangateSockets: { lastId: 0, byId: {} },

  /** @type {(url: number, length: number) => number} */
  FangateOpen: function (url, length) {
    url >>>= 0;
    const id = ++fangateSockets.lastId;
    try {
      const socket = new WebSocket(new TextDecoder().decode(HEAPU8.slice(url, url + length)), "fangate.v1");
      const entry = { socket: socket, parts: [], unread: 0 };
      socket.binaryType = "arraybuffer";
      socket.onerror = function () {};
      socket.onmessage = function (event) {
        // A hidden tab runs no frames, and a browser cannot stop reading. The session resumes from what it has taken.
        if (entry.unread > 16 << 20) return socket.close(4000);
        entry.parts.push(new Uint8Array(event.data));
        entry.unread += event.data.byteLength;
      };
      fangateSockets.byId[id] = entry;
    } catch (error) {
      console.error(error);
    }
    return id;
  },

  /** @type {(id: number) => number} */
  FangateState: function (id) {
    const entry = fangateSockets.byId[id];
    return entry ? Math.min(entry.socket.readyState, 2) : 2;
  },

  /** @type {(id: number) => number} */
  FangateUnsent: function (id) {
    const entry = fangateSockets.byId[id];
    return entry ? entry.socket.bufferedAmount : 0;
  },

  /** @type {(id: number) => number} */
  FangateUnread: function (id) {
    const entry = fangateSockets.byId[id];
    return entry ? entry.unread : 0;
  },

  /** @type {(id: number, into: number) => void} */
  FangateRead: function (id, into) {
    into >>>= 0;
    const entry = fangateSockets.byId[id];
    for (const part of entry.parts.splice(0)) {
      HEAPU8.set(part, into);
      into += part.length;
    }
    entry.unread = 0;
  },

  /** @type {(id: number, bytes: number, length: number) => void} */
  FangateSend: function (id, bytes, length) {
    bytes >>>= 0;
    const entry = fangateSockets.byId[id];
    if (entry && entry.socket.readyState === 1) entry.socket.send(HEAPU8.slice(bytes, bytes + length));
  },

  /** @type {(id: number, status: number) => void} */
  FangateClose: function (id, status) {
    const entry = fangateSockets.byId[id];
    if (entry) entry.socket.close(status);
    delete fangateSockets.byId[id];
  },
};

autoAddDeps(FangateLibrary, "$fangateSockets");
mergeInto(LibraryManager.library, FangateLibrary);
