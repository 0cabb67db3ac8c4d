/** What `connect` needs of Fangate's `Client`. `send` must copy the payload. */
export interface $Client {
  send(route: string, kind: number, payload: globalThis.Uint8Array): void;
  on(name: "message", listener: (event: { kind: number; payload: globalThis.Uint8Array }) => void): () => void;
}

export interface $Options {
  /** The map's route, which is `world` by default. */
  route?: string;
  /** Hears of a payload that does not decode. Without it, the error is reported as uncaught. */
  onError?: (error: unknown) => void;
}

export interface $Connection {
  /** Throws a `SendError` as the client's `send` does, or a `TypeError` that names a wrong value's place. */
  send(message: $ClientMessage): void;
  /** Stops listening. */
  disconnect(): void;
}
