"""Encryption of blobs at rest: AES-256-GCM on each chunk, so that a range can be read without the rest."""

import hmac
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from store.errors import WrongKey

TAG_BYTES = 16


class Cipher:
    """For one blob. Its key comes from its random id and its nonces count chunks, so no chunk can be moved."""

    def __init__(self, key: bytes | None, blob_id: str) -> None:
        """Without a key, it changes nothing."""
        self._aes = AESGCM(hmac.digest(key, f"tuneyard blob {blob_id}".encode(), "sha256")) if key else None
        self.overhead = TAG_BYTES if key else 0

    def seal(self, number: int, chunk: bytes) -> bytes:
        return self._aes.encrypt(number.to_bytes(12, "big"), chunk, None) if self._aes else chunk

    def open(self, number: int, stored: bytes) -> bytes | None:
        """None if the chunk has been changed."""
        try:
            return self._aes.decrypt(number.to_bytes(12, "big"), stored, None) if self._aes else stored
        except InvalidTag:
            return None


class Keyring:
    """The first key encrypts, and any may decrypt."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._keys = {hmac.digest(key, b"tuneyard key id", "sha256").hex()[:16]: key for key in keys}
        self.ids = list(self._keys)
        self.current = next(iter(self._keys), None)

    def cipher(self, key_id: str | None, blob_id: str) -> Cipher:
        if key_id is not None and key_id not in self._keys:
            has = "holds another key" if self._keys else "is not set"
            raise WrongKey(
                f"This file is encrypted with the key whose id is {key_id}, but TUNEYARD_ENCRYPTION_KEY {has}. "
                "Give every API and worker process that key. The file itself is unharmed."
            )
        return Cipher(self._keys.get(key_id or ""), blob_id)
