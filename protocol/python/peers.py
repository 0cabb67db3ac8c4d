"""A client, a backend and a token minter, as docs/reference/protocol.md describes them."""

import time
from dataclasses import dataclass

import jwt

from wire import CLIENT_MODE, LINK_MODE, MESSAGE, Connection, handles, number, parse_key, text

SEND, KICK, PUBLISH, JOIN, LEAVE = 4, 6, 16, 18, 20
ATTACHED, DETACHED = 5, 6
RELIABLE = number(0)


def mint(secret: str, user: str, routes: dict[str, str], **claims: object) -> str:
    """A token that is good for a minute. `secret` is the text of the gateway's HS256 key file."""
    required = {"sub": user, "aud": "fangate", "exp": int(time.time()) + 60, "routes": routes}
    return jwt.encode(required | claims, secret.strip(), algorithm="HS256")


class Client:
    def __init__(self, address: str, public_key: str, token: str) -> None:
        key = parse_key(public_key, "fangate-public-")
        self._connection = Connection(address, CLIENT_MODE, key)
        welcome = self._connection.greet(text(token))
        self.user = welcome.text()
        self.routes = {welcome.text(): welcome.number() == 1 for _ in range(welcome.number())}
        """Whether each route was up at login, in the order of their numbers."""

    def send(self, route: str, kind: int, payload: bytes) -> None:
        self._connection.send(MESSAGE, number(list(self.routes).index(route)), number(kind), payload)

    def receive(self) -> tuple[int, bytes]:
        """The kind and payload of the next message."""
        while True:
            frame_type, fields = self._connection.receive()
            if frame_type == MESSAGE:
                return fields.number(), fields.rest()

    def close(self) -> None:
        self._connection.close()


@dataclass
class Attached:
    handle: int
    cause: int
    user: str
    route: str
    instance: str
    address: str
    data: str


@dataclass
class Message:
    handle: int
    kind: int
    payload: bytes


@dataclass
class Detached:
    handle: int
    reason: int


class Backend:
    """A link to one gateway. A channel is named if it is a string, and private if a number."""

    def __init__(self, address: str, link_key: str, name: str) -> None:
        self._connection = Connection(address, LINK_MODE, parse_key(link_key, "fangate-link-"))
        self._connection.greet(number(0), text(name))

    def receive(self) -> Attached | Message | Detached:
        while True:
            frame_type, fields = self._connection.receive()
            if frame_type == MESSAGE:
                return Message(fields.number(), fields.number(), fields.rest())
            if frame_type == ATTACHED:
                return Attached(fields.number(), fields.number(), *(fields.text() for _ in range(5)))
            if frame_type == DETACHED:
                return Detached(fields.number(), fields.number())

    def send(self, handle: int, kind: int, payload: bytes) -> None:
        self._connection.send(SEND, number(handle), RELIABLE, number(kind), payload)

    def join(self, channel: str | int, *members: int) -> None:
        self._to_channel(JOIN, channel, handles(members))

    def leave(self, channel: str | int, *members: int) -> None:
        self._to_channel(LEAVE, channel, handles(members))

    def publish(self, channel: str | int, kind: int, payload: bytes, but: int = 0) -> None:
        self._to_channel(PUBLISH, channel, number(but), RELIABLE, number(kind), payload)

    def kick(self, handle: int, reason: int, detail: str) -> None:
        self._connection.send(KICK, number(handle), number(reason), text(detail))

    def close(self) -> None:
        self._connection.close()

    def _to_channel(self, private_type: int, channel: str | int, *fields: bytes) -> None:
        if isinstance(channel, str):
            self._connection.send(private_type + 1, text(channel), *fields)
        else:
            self._connection.send(private_type, number(channel), *fields)
