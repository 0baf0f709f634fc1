"""The tree and the signatures, against the vectors that others publish."""

from base64 import b64decode
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disthealth.errors import DisthealthError
from disthealth_core.checkpoints import Checkpoint, Signer, Tree, Verifier, leaf_hash

# Certificate Transparency's test leaves, and the roots that github.com/transparency-dev/merkle gives for them.
LEAVES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657", "606162636465666768696a6b6c6d6e6f"]
ROOTS = {
    0: "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    2: "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    3: "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    7: "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    8: "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
}
SIGNER = Signer(bytes(32))


def tree_of(leaves):
    tree = Tree()
    for leaf in leaves:
        tree.add(leaf_hash(leaf))
    return tree


def root_by_definition(leaves):
    """RFC 9162, section 2.1.1."""
    if len(leaves) < 2:
        return sha256(b"\0" + leaves[0] if leaves else b"").digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + root_by_definition(leaves[:split]) + root_by_definition(leaves[split:])).digest()


@pytest.mark.parametrize(("size", "root"), ROOTS.items())
def test_the_roots_are_those_of_certificate_transparency(size, root):
    assert tree_of(map(bytes.fromhex, LEAVES[:size])).root().hex() == root


@given(st.lists(st.binary(max_size=4), max_size=70), st.integers(0, 70))
def test_a_tree_that_was_stored_and_went_on_has_the_root_of_the_rfc(leaves, cut):
    stored = tree_of(leaves[:cut])
    tree = Tree(stored.size, stored.subtrees)
    for leaf in leaves[cut:]:
        tree.add(leaf_hash(leaf))
    assert tree.root() == root_by_definition(leaves)


def test_the_example_of_the_signed_note_specification_verifies():
    verifier = Verifier.parse("example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k")
    signature = b64decode(
        "Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM="
    )
    note = Checkpoint(0, b"", "This is an example message.\n", (("example.com/foo", signature),))
    assert (note.is_signed_by(verifier), note._replace(text="Another.\n").is_signed_by(verifier)) == (True, False)


@pytest.mark.parametrize(
    "saved",
    [str.encode, lambda note: note.strip().encode(), lambda note: note.replace("\n", "\r\n").encode("utf-8-sig")],
)
def test_a_checkpoint_holds_as_editors_save_it(tmp_path, saved):
    (tmp_path / "held").write_bytes(saved(SIGNER.checkpoint(tree_of([b"a", b"b"]))))
    found = Checkpoint.read(tmp_path / "held")
    assert (found.size, found.is_signed_by(Verifier.parse(str(SIGNER.verifier)))) == (2, True)
    assert not found.is_signed_by(Signer(b"\1" * 32).verifier)


def test_what_is_no_checkpoint_or_no_key_is_refused_by_name(tmp_path):
    (tmp_path / "page.html").write_bytes(b"<html>\xff")
    with pytest.raises(DisthealthError, match=r"page\.html holds no checkpoint"):
        Checkpoint.read(tmp_path / "page.html")
    with pytest.raises(DisthealthError, match="not a public key"):
        Verifier.parse(str(SIGNER.verifier).replace("disthealth", "other"))
