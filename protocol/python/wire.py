"""Keys, the opening and frames, as docs/reference/protocol.md describes them."""

import hashlib
import socket
import time
from collections.abc import Iterable

from noise.connection import Keypair, NoiseConnection

from records import Direction, with_length

HEARTBEAT, HELLO, CLOSE, MESSAGE = 0, 1, 2, 4
WELCOME = HELLO
NORMAL = 1
CLIENT_MODE, LINK_MODE = 1, 2
AES = 1
MAX_RECORD_BYTES = 65_519
MAX_FRAME_BYTES = 16 << 20
LOGIN_SECONDS = 30.0


class ClosedError(Exception):
    """The gateway refused or closed the connection, for a numbered reason."""

    def __init__(self, reason: int, detail: str = "") -> None:
        super().__init__(f"closed with reason {reason} {detail!r}")
        self.reason = reason
        self.detail = detail


def number(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def text(value: str) -> bytes:
    encoded = value.encode()
    return number(len(encoded)) + encoded


def handles(values: Iterable[int]) -> bytes:
    listed = [number(value) for value in values]
    return number(len(listed)) + b"".join(listed)


def frame(frame_type: int, *fields: bytes) -> bytes:
    body = bytes([frame_type]) + b"".join(fields)
    return number(len(body)) + body


class Fields:
    """Reads a frame's fields from left to right."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def take(self, count: int) -> bytes:
        if self._at + count > len(self._data):
            raise EOFError("a frame ends in the middle of a field")
        self._at += count
        return self._data[self._at - count : self._at]

    def number(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number has more than 64 bits")

    def text(self) -> str:
        return self.take(self.number()).decode()

    def size(self) -> int:
        return len(self._data)

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._at)


def parse_key(key_text: str, prefix: str) -> bytes:
    digits = key_text.strip().removeprefix(prefix)
    if len(digits) != 64:
        raise ValueError(f"expected a key of the form {prefix}<64 hexadecimal digits>")
    return bytes.fromhex(digits)


def opening(mode: int, key: bytes, ephemeral: bytes | None = None) -> tuple[NoiseConnection, bytes]:
    """Starts the handshake. Only the test vectors fix `ephemeral`."""
    preamble = b"FANG" + bytes([1, mode]) + hashlib.sha256(b"fangate key id" + key).digest()[:4]
    if mode == CLIENT_MODE:
        noise = NoiseConnection.from_name(b"Noise_NK_25519_ChaChaPoly_SHA256")
        noise.set_keypair_from_public_bytes(Keypair.REMOTE_STATIC, key)
    else:
        noise = NoiseConnection.from_name(b"Noise_NNpsk0_25519_ChaChaPoly_SHA256")
        noise.set_psks(psk=key)
    if ephemeral:
        noise.set_keypair_from_private_bytes(Keypair.EPHEMERAL, ephemeral)
    noise.set_as_initiator()
    noise.set_prologue(preamble)
    noise.start_handshake()
    return noise, preamble + with_length(bytes(noise.write_message()))


def split(noise: NoiseConnection, reply: bytes) -> tuple[Direction, Direction]:
    """Ends the handshake, and gives the directions for sending and for receiving."""
    noise.read_message(reply)
    states = noise.noise_protocol
    return Direction(states.cipher_state_encrypt.k), Direction(states.cipher_state_decrypt.k)


class Connection:
    """A blocking stream of frames. It sends heartbeats while `receive` waits."""

    def __init__(self, address: str, mode: int, key: bytes) -> None:
        host, _, port = address.rpartition(":")
        self._socket = socket.create_connection((host.strip("[]"), int(port)), LOGIN_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.capabilities = 0
        self._sealed = b""
        self._stream = b""
        self._heartbeat_seconds = float("inf")
        self._idle_seconds = LOGIN_SECONDS
        self._sent_at = self._heard_at = time.monotonic()
        noise, first = opening(mode, key)
        self._socket.sendall(first)
        reply = self._next_record()
        if len(reply) == 2:
            self._socket.close()
            raise ClosedError(int.from_bytes(reply, "big"))
        self.sending, self.receiving = split(noise, reply)

    def greet(self, *hello: bytes, capabilities: int = 0) -> Fields:
        """Sends `Hello`, and returns what follows the fields that both roles' `Welcome` has."""
        self.send(HELLO, number(AES | capabilities), *hello)
        self.receiving.has_marks = True
        frame_type, welcome = self.receive()
        if frame_type != WELCOME:
            raise ValueError(f"expected Welcome, got a frame of type {frame_type}")
        self.capabilities = welcome.number()
        self.sending.has_marks = bool(self.capabilities & AES)
        self._heartbeat_seconds = welcome.number() / 1000
        self._idle_seconds = welcome.number() / 1000
        _max_frame_bytes = welcome.number()
        return welcome

    def send(self, frame_type: int, *fields: bytes) -> None:
        self.write(frame(frame_type, *fields))

    def write(self, stream: bytes) -> None:
        self._socket.settimeout(self._idle_seconds)
        for start in range(0, len(stream), MAX_RECORD_BYTES):
            mark = self.sending.seal(b"") if self.sending.is_mark_due() else b""
            self._socket.sendall(mark + self.sending.seal(stream[start : start + MAX_RECORD_BYTES]))
        self._sent_at = time.monotonic()

    def receive(self) -> tuple[int, Fields]:
        """The type and fields of the next frame other than a heartbeat."""
        while True:
            body = self._next_frame()
            frame_type, fields = body[0], Fields(body[1:])
            if frame_type == CLOSE:
                reason, _retry_after_ms = fields.number(), fields.number()
                self._socket.close()
                raise ClosedError(reason, fields.text())
            if frame_type != HEARTBEAT:
                return frame_type, fields

    def close(self) -> None:
        self.send(CLOSE, number(NORMAL), number(0), text(""))
        with self._socket:
            while self._socket.recv(65_536):
                pass

    def abandon(self) -> None:
        """Closes without a `Close`, which leaves a session waiting for its resume."""
        self._socket.close()

    def _next_frame(self) -> bytes:
        while True:
            fields = Fields(self._stream)
            try:
                length = fields.number()
                if not 0 < length <= MAX_FRAME_BYTES:
                    raise ValueError(f"a frame of {length} bytes")
                body = fields.take(length)
            except EOFError:
                self._stream += self.receiving.open(self._next_record())
            else:
                self._stream = fields.rest()
                return body

    def _next_record(self) -> bytes:
        while len(self._sealed) < (end := 2 + int.from_bytes(self._sealed[:2], "big")):
            self._sealed += self._read()
        record, self._sealed = self._sealed[2:end], self._sealed[end:]
        return record

    def _read(self) -> bytes:
        while True:
            if time.monotonic() >= self._sent_at + self._heartbeat_seconds:
                self.send(HEARTBEAT)
            deadline = self._heard_at + self._idle_seconds
            wake = min(deadline, self._sent_at + self._heartbeat_seconds)
            self._socket.settimeout(max(wake - time.monotonic(), 0.001))
            try:
                data = self._socket.recv(65_536)
            except TimeoutError:
                if time.monotonic() >= deadline:
                    raise
                continue
            if not data:
                raise ConnectionError("the connection ended without a Close frame")
            self._heard_at = time.monotonic()
            return data
