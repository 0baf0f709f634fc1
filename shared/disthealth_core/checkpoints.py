"""Signed statements of the log's length and contents.

The events are the leaves of a Merkle tree, as in RFC 9162. Its size and root are written as a C2SP checkpoint
(c2sp.org/tlog-checkpoint), and signed with Ed25519 as a C2SP note (c2sp.org/signed-note).
"""

import binascii
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from disthealth.errors import DisthealthError

_ED25519 = b"\x01"
_NOTE_CHARS = 100_000
_NOTE = re.compile(
    r"(?P<text>[^\n]+\n(?P<size>0|[1-9][0-9]{0,18})\n(?P<root>[A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*)"
    r"\n(?P<signatures>(?:— \S+ [A-Za-z0-9+/=]+\n){1,100})"
)
_VERIFIER = re.compile(r"([^\s+]+)\+([0-9a-f]{8})\+([A-Za-z0-9+/]{44})")


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\0" + data).digest()


class Tree:
    """A tree that only grows. It keeps the root of each full subtree, largest first, so a few dozen hashes at most."""

    def __init__(self, size: int = 0, subtrees: Sequence[bytes] = ()) -> None:
        self.size, self.subtrees = size, list(subtrees)

    def add(self, leaf: bytes) -> None:
        size, subtrees = self.size, self.subtrees
        while size & 1:
            leaf, size = sha256(b"\1" + subtrees.pop() + leaf).digest(), size >> 1
        subtrees.append(leaf)
        self.size += 1

    def root(self) -> bytes:
        *larger, root = self.subtrees or [sha256().digest()]
        for subtree in reversed(larger):
            root = sha256(b"\1" + subtree + root).digest()
        return root


class Checkpoint(NamedTuple):
    size: int
    root: bytes
    text: str
    # Each signer's name, and its key's id followed by the signature.
    signatures: tuple[tuple[str, bytes], ...]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return cls.parse(file.read(_NOTE_CHARS), str(path))

    @classmethod
    def parse(cls, note: str, name: str = "The export's last line") -> "Checkpoint":
        """Editors, shells and mail add or drop the last line feed, carriage returns and blanks."""
        found = _NOTE.fullmatch("".join(f"{line.strip()}\n" for line in note.strip().splitlines()))
        try:
            if found:
                lines = (line.split() for line in found["signatures"].splitlines())
                signatures = tuple((name, b64decode(signature)) for _, name, signature in lines)
                return cls(int(found["size"]), b64decode(found["root"]), found["text"], signatures)
        except binascii.Error:
            pass
        raise DisthealthError(f"{name} holds no checkpoint, as GET /api/checkpoint gives one, in UTF-8.")

    def is_signed_by(self, verifier: "Verifier") -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(verifier.key).verify(self.signature_of(verifier), self.text.encode())
        except InvalidSignature:
            return False
        return True

    def signature_of(self, verifier: "Verifier") -> bytes:
        """Empty when it does not claim to be signed with that key."""
        named = (one[4:] for name, one in self.signatures if (name, one[:4]) == (verifier.name, verifier.id))
        return next(named, b"")


class Verifier(NamedTuple):
    """A public key. As text it is a C2SP verifier key."""

    name: str
    key: bytes

    @classmethod
    def parse(cls, text: str) -> "Verifier":
        found = _VERIFIER.fullmatch(text.strip())
        if found and str(verifier := cls(found[1], b64decode(found[3])[1:])) == found[0]:
            return verifier
        raise DisthealthError("The key is not a public key, as `checkpointKey` in GET /api/about gives one.")

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.key).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_ED25519 + self.key).decode()}"


class Signer:
    def __init__(self, seed: bytes) -> None:
        # Late, since most processes never sign.
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        key = self._private.public_key().public_bytes_raw()
        # The log is named after its key, since its address may change.
        self.verifier = Verifier(f"disthealth/{sha256(key).hexdigest()[:16]}", key)

    def checkpoint(self, tree: Tree) -> str:
        text = f"{self.verifier.name}\n{tree.size}\n{b64encode(tree.root()).decode()}\n"
        signature = b64encode(self.verifier.id + self._private.sign(text.encode())).decode()
        return f"{text}\n— {self.verifier.name} {signature}\n"
