"""A client whose session outlives its connections, as docs/reference/protocol.md describes it."""

import time
from collections import deque
from contextlib import suppress

from wire import (
    CLIENT_MODE,
    MESSAGE,
    ClosedError,
    Connection,
    Fields,
    frame,
    number,
    parse_key,
    text,
)

RESUME = 2
ACK, SEEK, SESSION = 0x20, 0x21, 0x22
WINDOW_BYTES = 256 << 10
PATH_FAILURES = 100, 101, 103, 111
DELAYS = 102, 105, 107, 108
"""A resume that is closed for one of these was turned away before its ticket was looked at."""
DIAL_PAUSE_SECONDS = 0.2


def hello_fields(token: str, ticket: bytes, position: int) -> list[bytes]:
    return [text(token), number(len(ticket)), ticket, number(position), number(WINDOW_BYTES)]


class ResumingClient:
    """It acknowledges every frame at once, and leaves a silent path to the idle timeout."""

    def __init__(self, address: str, public_key: str, token: str) -> None:
        self._address = address
        self._key = parse_key(public_key, "fangate-public-")
        self._ticket = b""
        self._resume_seconds = 0.0
        self._received = 0
        self._cursor = 0
        """Where the connection's next stream frame starts."""
        self._kept: deque[tuple[int, bytes]] = deque()
        """The frames that are not acknowledged, with their positions."""
        self._sent = 0
        self._end = 0
        self._limit = 0
        self.resumes = 0
        welcome = self._connect(token)
        self.user = welcome.text()
        self.routes = {welcome.text(): welcome.number() == 1 for _ in range(welcome.number())}

    def send(self, route: str, kind: int, payload: bytes) -> None:
        """What passes the gateway's window leaves during a later `receive`."""
        message = frame(MESSAGE, number(list(self.routes).index(route)), number(kind), payload)
        self._kept.append((self._end, message))
        self._end += len(message)
        # The next `receive` finds a failure too, and resumes.
        with suppress(OSError):
            self._flush()

    def receive(self) -> tuple[int, bytes]:
        """The kind and payload of the next message."""
        while True:
            try:
                frame_type, fields = self.connection.receive()
                if self._take(frame_type, fields) and frame_type == MESSAGE:
                    return fields.number(), fields.rest()
            except (OSError, ClosedError) as error:
                self._resume(error)

    def close(self) -> None:
        self.connection.close()

    def _connect(self, token: str) -> Fields:
        self.connection = Connection(self._address, CLIENT_MODE, self._key)
        hello = hello_fields(token, self._ticket, self._received)
        welcome = self.connection.greet(*hello, capabilities=RESUME)
        if not self.connection.capabilities & RESUME:
            self.close()
            raise ValueError("the gateway offers no resume; its resume_window is 0")
        frame_type, terms = self.connection.receive()
        if frame_type != SESSION:
            raise ValueError(f"expected Session, got a frame of type {frame_type}")
        self._sent = self._take_position(terms)
        self._ticket = terms.take(terms.number())
        self._resume_seconds = terms.number() / 1000
        self._address = terms.text() or self._address
        self._cursor = 0
        self._acknowledge()
        self.connection.send(SEEK, number(self._sent))
        self._flush()
        return welcome

    def _resume(self, cause: OSError | ClosedError) -> None:
        deadline = time.monotonic() + self._resume_seconds
        survivable: tuple[int, ...] = PATH_FAILURES
        while time.monotonic() < deadline:
            self.connection.abandon()
            if isinstance(cause, ClosedError) and cause.reason not in survivable:
                break
            survivable = PATH_FAILURES + DELAYS
            try:
                self._connect("")
            except (OSError, ClosedError) as error:
                cause = error
                time.sleep(DIAL_PAUSE_SECONDS)
            else:
                self.resumes += 1
                return
        raise cause

    def _take(self, frame_type: int, fields: Fields) -> bool:
        """Whether it is a frame of the stream that has not come before."""
        if frame_type == ACK:
            self._take_position(fields)
            if fields.number() & 1:
                self._acknowledge()
            self._flush()
        elif frame_type == SEEK:
            self._cursor = fields.number()
        if 0x20 <= frame_type <= 0x3F:
            return False
        is_new = self._cursor >= self._received
        length = 1 + fields.size()
        self._cursor += len(number(length)) + length
        self._received = max(self._received, self._cursor)
        # The frame counts as received, so a failure here must not keep it from the caller.
        with suppress(OSError):
            self._acknowledge()
        return is_new

    def _take_position(self, fields: Fields) -> int:
        position = fields.number()
        self._limit = max(self._limit, position + fields.number())
        while self._kept and self._kept[0][0] < position:
            self._kept.popleft()
        return position

    def _acknowledge(self) -> None:
        no_flags_or_stamps = bytes(3)
        self.connection.send(ACK, number(self._received), number(WINDOW_BYTES), no_flags_or_stamps)

    def _flush(self) -> None:
        for position, message in self._kept:
            if self._sent <= position < self._limit:
                self._sent = position + len(message)
                self.connection.write(message)
