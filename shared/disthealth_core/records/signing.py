"""The key that signs checkpoints. It is a record, so every instance has the same one, and a backup holds it."""

import secrets

from disthealth_core.bus.connection import Bus
from disthealth_core.checkpoints import Signer, Tree
from disthealth_core.messages.queries import SignedCheckpoint
from disthealth_core.records.store import Records

_SEEDS = Records("signing-key", bytes)


async def signer_of(bus: Bus) -> Signer:
    new = secrets.token_bytes(32)
    return Signer(await _SEEDS.update(bus, "checkpoints", lambda old: old or new) or new)


def signed(signer: Signer, tree: Tree) -> SignedCheckpoint:
    return SignedCheckpoint(note=signer.checkpoint(tree), key=str(signer.verifier))
