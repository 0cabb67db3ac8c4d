"""Holds the protocol's document to its word: these peers know nothing but what it says."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest.mock import patch

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from peers import Attached, Backend, Client, Detached, Message, mint
from records import aes_key
from session import ResumingClient
from wire import CLIENT_MODE, HEARTBEAT, LINK_MODE, ClosedError, frame, opening, split

ROOT = Path(__file__).resolve().parents[2]
FANGATE = os.environ.get("FANGATE", str(ROOT / "target/debug/fangate"))
ROUTES = {"chat": "chat/lobby"}


class Vectors(unittest.TestCase):
    def setUp(self):
        document = (ROOT / "docs/reference/protocol.md").read_text()
        lines = re.findall(r"^(\w+) += ([0-9a-f]+)$", document, re.MULTILINE)
        self.vector = {name: bytes.fromhex(digits) for name, digits in lines}

    def shake_hands(self, role, mode, key):
        vector, heartbeat = self.vector, frame(HEARTBEAT)
        noise, first = opening(mode, vector[key], vector["peer_ephemeral"])
        self.assertEqual(first, vector[f"{role}_opening"])
        sending, receiving = split(noise, vector[f"{role}_reply"][2:])
        self.assertEqual(sending.seal(heartbeat), vector[f"{role}_record_0"])
        self.assertEqual(sending.seal(heartbeat), vector[f"{role}_record_1"])
        self.assertEqual(receiving.open(vector[f"{role}_answer_0"][2:]), heartbeat)
        return sending, receiving

    def test_a_links_handshake_and_records_match_the_document(self):
        self.shake_hands("link", LINK_MODE, "link_key")

    def test_a_clients_handshake_and_its_change_to_aes_match_the_document(self):
        up, down = self.shake_hands("client", CLIENT_MODE, "public_key")
        for name, direction in ("up", up), ("down", down):
            self.assertEqual(direction.split_key, self.vector[f"{name}_split_key"])
            self.assertEqual(aes_key(direction.split_key, 1), self.vector[f"{name}_key_1"])
            direction.has_marks = True
        for record in "last_chacha", "mark_1", "aes_1", "mark_2", "aes_2":
            plain = b"" if record.startswith("mark") else frame(HEARTBEAT)
            self.assertEqual(up.seal(plain), self.vector[f"up_{record}"])
            self.assertEqual(down.open(self.vector[f"down_{record}"][2:]), plain)

    def test_the_datagrams_match_the_document(self):
        for name, id_bytes in ("up", 4), ("down", 0):
            info = b"fangate lane chacha20-poly1305" + bytes(8)
            key = HKDF(SHA256(), 32, None, info).derive(self.vector[f"{name}_split_key"])
            self.assertEqual(key, self.vector[f"{name}_lane_key"])
            datagram = self.vector[f"{name}_datagram"][id_bytes:]
            nonce = bytes(4) + datagram[:4] + bytes(4)
            plain = ChaCha20Poly1305(key).decrypt(nonce, datagram[4:], None)
            self.assertEqual(plain, self.vector[f"{name}_parts"])


class WithAGateway(unittest.TestCase):
    def prepare(self):
        """A last chance to change the keys and settings."""

    def setUp(self):
        self.keys = Path(self.enterContext(tempfile.TemporaryDirectory()))
        subprocess.run([FANGATE, "init", self.keys], check=True, capture_output=True)
        self.prepare()
        command = [FANGATE, "gateway", "--config", self.keys / "gateway.toml", "--log-level", "warn"]
        command += ["--listen", "127.0.0.1:0", "--backend-listen", "127.0.0.1:0"]
        command += ["--metrics-listen", "", "--workers", "2"]
        gateway = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.addCleanup(gateway.kill)
        ready = json.loads(gateway.stdout.readline())
        self.address = ready["listen"][0]
        self.backend = Backend(ready["backend_listen"][0], self.key("link.key"), "chat")
        self.addCleanup(self.backend.close)

    def key(self, name):
        return (self.keys / name).read_text()

    def connect(self, token):
        return Client(self.address, self.key("gateway.pub"), token)

    def log_in(self, user, **claims):
        client = self.connect(mint(self.key("token.key"), user, ROUTES, **claims))
        attached = self.backend.receive()
        self.assertIsInstance(attached, Attached)
        return client, attached

    def log_out(self, client, attached):
        client.close()
        self.assertEqual(self.backend.receive(), Detached(attached.handle, 1))


class Peers(WithAGateway):
    def test_a_login_reaches_the_backend_with_its_claims(self):
        client, ann = self.log_in("änn", data={"level": 7})
        self.assertEqual((client.user, client.routes), ("änn", {"chat": True}))
        self.assertEqual((ann.cause, ann.user, ann.route, ann.instance), (0, "änn", "chat", "lobby"))
        self.assertEqual(json.loads(ann.data), {"level": 7})
        self.assertRegex(ann.address, r"^127\.0\.0\.1:\d+$")
        self.log_out(client, ann)

    def test_a_publish_reaches_the_members_of_that_moment(self):
        (ann_client, ann), (bob_client, bob) = self.log_in("ann"), self.log_in("bob")
        for channel in "room/1", 300:
            self.backend.join(channel, ann.handle, bob.handle)
            self.backend.publish(channel, 1, b"both")
            self.backend.publish(channel, 2, b"not ann", but=ann.handle)
            self.backend.leave(channel, bob.handle)
            self.backend.publish(channel, 3, b"not bob")
            self.backend.publish("user/bob", 4, b"whisper")
            self.assertEqual(
                [ann_client.receive() for _ in range(2)], [(1, b"both"), (3, b"not bob")]
            )
            self.assertEqual([bob_client.receive()[0] for _ in range(3)], [1, 2, 4])
        self.log_out(ann_client, ann)
        self.log_out(bob_client, bob)

    def test_a_frame_spans_records_in_both_directions(self):
        client, ann = self.log_in("ann")
        payload = bytes(range(256)) * 400
        client.send("chat", 2**32 - 1, payload)
        self.assertEqual(self.backend.receive(), Message(ann.handle, 2**32 - 1, payload))
        self.backend.send(ann.handle, 5, payload)
        self.assertEqual(client.receive(), (5, payload))
        self.log_out(client, ann)

    def test_the_gateway_follows_changes_of_key(self):
        client, ann = self.log_in("ann")
        with patch("records.RECORDS_PER_KEY", 2):
            for kind in range(10):
                client.send("chat", kind, b"up")
                self.assertEqual(self.backend.receive(), Message(ann.handle, kind, b"up"))
                self.backend.send(ann.handle, kind, b"down")
                self.assertEqual(client.receive(), (kind, b"down"))
        has_aes = "aes" in Path("/proc/cpuinfo").read_text().split()
        for connection in client._connection, self.backend._connection:
            self.assertEqual(connection.sending.marks >= 5, has_aes)
            self.assertEqual(connection.receiving.marks == 1, has_aes)
        self.log_out(client, ann)

    def test_a_session_resumes_with_nothing_lost_or_doubled(self):
        token = mint(self.key("token.key"), "ann", ROUTES)
        client = ResumingClient(self.address, self.key("gateway.pub"), token)
        ann = self.backend.receive()
        for first in range(0, 300, 100):
            kinds = range(first, first + 100)
            for kind in kinds:
                if kind == first + 50:
                    client.connection.abandon()
                client.send("chat", kind, bytes(200))
                self.backend.send(ann.handle, kind, bytes(200))
            self.assertEqual([client.receive()[0] for _ in kinds], list(kinds))
            self.assertEqual([self.backend.receive().kind for _ in kinds], list(kinds))
        self.assertEqual(client.resumes, 3)
        self.log_out(client, ann)

    def test_a_kick_carries_the_games_reason(self):
        client, ann = self.log_in("ann")
        self.backend.kick(ann.handle, 1001, "no shouting")
        with self.assertRaises(ClosedError) as closed:
            client.receive()
        self.assertEqual((closed.exception.reason, closed.exception.detail), (1001, "no shouting"))

    def test_refusals_have_the_documented_reasons(self):
        secret = self.key("token.key")
        attempts = {
            4: lambda: Client(self.address, "fangate-public-" + "09" * 32, "a.b.c"),
            6: lambda: self.connect(mint("x" * 64, "ann", ROUTES)),
            106: lambda: self.connect(mint(secret, "ann", ROUTES, exp=1)),
        }
        for reason, attempt in attempts.items():
            with self.subTest(reason), self.assertRaises(ClosedError) as closed:
                attempt()
            self.assertEqual(closed.exception.reason, reason)


class TokenGuide(WithAGateway):
    """Follows docs/backend/tokens.md to the letter."""

    def sample(self, language):
        return re.search(
            f"```{language}\n(.*?)```", (ROOT / "docs/backend/tokens.md").read_text(), re.DOTALL
        )[1]

    def run_here(self, *command):
        return subprocess.check_output(command, cwd=self.keys, text=True).strip()

    def prepare(self):
        self.run_here("sh", "-ec", self.sample("sh"))
        settings = re.sub(r"(?m)^token_keys.*", self.sample("toml"), self.key("gateway.toml"))
        (self.keys / "gateway.toml").write_text(settings)

    def test_its_tokens_log_in(self):
        python = sys.executable, "-c", self.sample("python") + "print(mint('ann', 'oman'))"
        node = (
            "node",
            "--input-type=module",
            "-e",
            self.sample("js") + "console.log(mint('ann', 'oman'))",
        )
        for minter in python, node:
            client = self.connect(self.run_here(*minter))
            self.assertEqual((client.user, client.routes), ("ann", {"chat": True, "world": False}))
            client.close()
