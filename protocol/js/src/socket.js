// The few uses of a WebSocket in which runtimes differ.

export const SUBPROTOCOL = "fangate.v1";

/** A WebSocket's close status. The gateway ends the session for `LEFT`, and keeps it for `ABANDONED`. */
export const CloseStatus = Object.freeze({ LEFT: 1000, ABANDONED: 4000 });

/**
 * Calls `listener` when the socket fails or closes. The listener must call {@link closeSocket}.
 *
 * The standard has `close` follow each `error`, but Node 22 emits only `error` for a dial that fails.
 * @param {WebSocket} socket
 * @param {(problem: string) => void} listener
 */
export function onSocketEnd(socket, listener) {
  // A browser shows the cause only in its console, so the event may have no message.
  socket.onerror = (event) => listener(("message" in event && String(event.message)) || "the WebSocket failed");
  socket.onclose = ({ reason }) => listener(reason);
}

/**
 * Closes a socket in any state. None of its listeners is called afterwards.
 * @param {WebSocket} socket
 * @param {number} status
 */
export function closeSocket(socket, status) {
  socket.onopen = null;
  socket.onmessage = null;
  socket.onclose = null;
  // Closing a socket that is connecting is an error, and the package `ws` throws one that has no listener.
  socket.onerror = () => {};
  socket.close(status);
}
