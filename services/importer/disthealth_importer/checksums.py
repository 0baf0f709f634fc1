"""Comparing a file with the checksum that its description declares."""

import hashlib

from disthealth.documents import Notice


class Checksum:
    """`declared` is as "sha256:hex". One whose algorithm we lack is not compared."""

    def __init__(self, declared: str | None) -> None:
        self._algorithm, _, self._declared = (declared or "").lower().partition(":")
        is_known = self._algorithm in hashlib.algorithms_guaranteed and not self._algorithm.startswith("shake")
        self._hash = hashlib.new(self._algorithm, usedforsecurity=False) if is_known else None

    def update(self, chunk: bytes) -> None:
        if self._hash:
            self._hash.update(chunk)

    def warnings(self) -> tuple[Notice, ...]:
        """Call it once the whole file has been seen."""
        if self._hash is None or (found := self._hash.hexdigest()) == self._declared:
            return ()
        message = (
            f"The declared {self._algorithm} checksum is {self._declared[:128]}, but that of the file is {found}. "
            "Update spdx:checksum, or publish the file that it was made for."
        )
        return (Notice(code="wrong-checksum", message=message),)
