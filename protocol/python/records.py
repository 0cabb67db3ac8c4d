"""One direction's records, as docs/reference/protocol.md describes them."""

from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

RECORDS_PER_KEY = 65_536


def with_length(message: bytes) -> bytes:
    return len(message).to_bytes(2, "big") + message


def aes_key(split_key: bytes, number: int) -> bytes:
    info = b"fangate records aes-256-gcm" + number.to_bytes(8, "little")
    return HKDF(SHA256(), length=32, salt=None, info=info).derive(split_key)


class Direction:
    def __init__(self, split_key: bytes) -> None:
        self.split_key = split_key
        self.has_marks = False
        """Whether an empty record changes to the next AES key."""
        self.marks = 0
        self._cipher: AESGCM | ChaCha20Poly1305 = ChaCha20Poly1305(split_key)
        self._count = 0

    def is_mark_due(self) -> bool:
        return self.has_marks and (self.marks == 0 or self._count >= RECORDS_PER_KEY)

    def seal(self, plain: bytes) -> bytes:
        """A record, with its length."""
        sealed = self._cipher.encrypt(self._nonce(), plain, None)
        self._pass(plain)
        return with_length(sealed)

    def open(self, sealed: bytes) -> bytes:
        """Takes a record without its length."""
        plain = self._cipher.decrypt(self._nonce(), sealed, None)
        self._pass(plain)
        return plain

    def _nonce(self) -> bytes:
        return bytes(4) + self._count.to_bytes(8, "little")

    def _pass(self, plain: bytes) -> None:
        self._count += 1
        if self.has_marks and not plain:
            self.marks += 1
            self._cipher = AESGCM(aes_key(self.split_key, self.marks))
            self._count = 0
