import zlib
from itertools import pairwise

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from bridge.formats.symlink.manifest import BLOCK_BYTES, Manifest
from bridge.storage.location import locate
from bridge.storage.registry import open_store
from bridge.storage.store import Conflict
from harness.properties import SEED, examples

LINES = st.sets(st.text("ab\té/", min_size=1, max_size=4).map(str.encode))


def text_of(lines):
    return b"".join(line + b"\n" for line in sorted(lines))


def in_blocks(lines, cuts):
    ordered = sorted(lines)
    parts = [Manifest.of(ordered[start:end]) for start, end in pairwise([0, *sorted(cuts), None])]
    return Manifest.joined(parts)


def assert_holds(manifest, lines):
    text = text_of(lines)
    assert bytes(manifest.content) == text
    assert manifest.checksum() == f"{len(lines)}:{len(text)}:{zlib.crc32(text):08x}"


@seed(SEED)
@examples(300)
@given(LINES, st.sets(st.integers(0, 8)), LINES, LINES)
def test_a_manifest_is_edited_like_a_sorted_set_however_it_is_cut_into_blocks(lines, cuts, without, added):
    manifest, expected = in_blocks(lines, cuts), lines - without | added
    edited = manifest.edited(without, added)
    assert_holds(edited, expected)
    assert (edited is manifest) == (expected == lines)
    assert manifest.listed(without | lines) == lines
    assert manifest.starting_with(b"a") == sorted(line for line in lines if line.startswith(b"a"))
    assert in_blocks({b"s3://b/" + line for line in lines}, cuts).spans_folders() == (
        len({(b"/" + line).rpartition(b"/")[0] for line in lines}) > 1
    )


def test_a_large_manifest_stays_in_its_file_and_a_change_to_that_is_noticed(tmp_path):
    lines = {b"%06d" % number + b"x" * (number % 600) for number in range(0, 24_000, 2)}
    (tmp_path / "manifest").write_bytes(text_of(lines))
    manifest = Manifest.scan(open_store(locate(str(tmp_path)), {}), "manifest", len(lines))
    assert len(manifest.blocks) > 3
    assert max(block.size for block in manifest.blocks) <= BLOCK_BYTES

    at_the_edges = {line for block in manifest.blocks for line in (block.first_line, block.last_line)}
    added = {b"!", b"~", *(block.last_line + b"y" for block in manifest.blocks)}
    assert manifest.listed(at_the_edges | added) == at_the_edges
    assert_holds(manifest.edited(at_the_edges, added), lines - at_the_edges | added)

    (tmp_path / "manifest").write_bytes(text_of(lines).replace(b"012000", b"012001"))
    with pytest.raises(Conflict):
        bytes(manifest.content)
