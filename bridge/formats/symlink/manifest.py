"""Build and edit one manifest, which has sorted URLs, one on each line. A large manifest is handled in blocks."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial

from isal import isal_zlib  # Its CRC-32 is zlib's, at ten times the speed.
from msgspec import Struct
from msgspec.structs import replace

from bridge.storage.store import Chunks, Conflict, Content, Store

BLOCK_BYTES = 1 << 20


class Block(Struct, frozen=True, kw_only=True):
    """Holds one or more complete lines of a manifest. Their text may lie on disk until `read` is called."""

    read: Callable[[], bytes | memoryview]
    size: int
    crc: int
    first_line: bytes
    last_line: bytes

    @classmethod
    def of(cls, text: bytes | memoryview) -> "Block":
        first, last = _first_and_last_lines(text)
        crc = isal_zlib.crc32(text)
        return cls(read=lambda: text, size=len(text), crc=crc, first_line=first, last_line=last)


class Manifest(Struct, frozen=True, kw_only=True, eq=False):
    """Holds lines that are sorted by their bytes. No line is repeated, and each ends with a line break."""

    blocks: tuple[Block, ...] = ()
    files: int = 0

    @classmethod
    def of(cls, lines: Iterable[bytes]) -> "Manifest":
        ordered = sorted(set(lines))
        return cls(blocks=(Block.of(b"\n".join([*ordered, b""])),) if ordered else (), files=len(ordered))

    @classmethod
    def joined(cls, parts: Sequence["Manifest"]) -> "Manifest":
        """Join manifests. The lines of each part must sort after the lines of the part before it."""
        return cls(blocks=tuple(b for part in parts for b in part.blocks), files=sum(part.files for part in parts))

    @classmethod
    def read(cls, content: bytes) -> "Manifest":
        return cls(blocks=(Block.of(content),) if content else (), files=content.count(b"\n"))

    @classmethod
    def scan(cls, store: Store, key: str, files: int) -> "Manifest":
        """Go through a file once, and leave its blocks on disk. Reading a block raises Conflict if it has changed.

        `files` comes from the recorded checksum, whose size and CRC vouch for it. Counting would take most of the time.
        """

        def read_again(start: int, size: int, crc: int) -> bytes:
            with store.open(key) as file:
                file.seek(start)
                text = file.read(size)
            if isal_zlib.crc32(text) != crc:
                raise Conflict(f"{store.root.child(key)} changed while we worked.")
            return text

        blocks, start = [], 0
        with store.open(key) as file:
            while text := file.read(BLOCK_BYTES):
                block = Block.of(memoryview(text)[: text.rfind(b"\n") + 1] or text)
                blocks.append(replace(block, read=partial(read_again, start, block.size, block.crc)))
                start = file.seek(start + block.size)
        return cls(blocks=tuple(blocks), files=files)

    @property
    def content(self) -> Content:
        if len(self.blocks) == 1:
            return self.blocks[0].read()
        return Chunks(size=sum(block.size for block in self.blocks), read=lambda: (b.read() for b in self.blocks))

    def checksum(self) -> str:
        """Return what the state keeps of the manifest: enough to count its files, and to notice an edit."""
        size = crc = 0
        for block in self.blocks:
            crc = isal_zlib.crc32_combine(crc, block.crc, block.size) if size else block.crc
            size += block.size
        return f"{self.files}:{size}:{crc:08x}"

    def listed(self, lines: Set[bytes]) -> set[bytes]:
        """Return those of the given lines that the manifest has."""
        found = set()
        for block, own in self._with_their_lines(lines):
            text = bytes(block.read()) if own else b""
            found |= {line for line in own if text.startswith(line + b"\n", _place_of(line, text))}
        return found

    def starting_with(self, prefix: bytes) -> list[bytes]:
        lines, end = [], prefix + b"\xff"
        for block in self.blocks:
            if prefix <= block.last_line and block.first_line < end:
                text = bytes(block.read())
                lines += text[_place_of(prefix, text) : _place_of(end, text)].splitlines()
        return lines

    def first_and_last_lines(self) -> tuple[bytes, bytes]:
        """Return the first and the last line of a manifest that is not empty."""
        return self.blocks[0].first_line, self.blocks[-1].last_line

    def spans_folders(self) -> bool:
        """Tell whether the listed files lie in more than one folder."""
        if not self.blocks:
            return False
        first, last = self.first_and_last_lines()
        folder = first.rpartition(b"/")[0] + b"/"
        slashes = sum(bytes(block.read()).count(b"/") for block in self.blocks)
        return not last.startswith(folder) or slashes != self.files * folder.count(b"/")

    def edited(self, without: Set[bytes], added: Set[bytes]) -> "Manifest":
        """Return the edited manifest, or this very object if no line changes. Only the affected blocks are read."""
        if not self.blocks:
            return Manifest.of(added) if added else self
        blocks, files = [], self.files
        for block, own in self._with_their_lines(without | added):
            spliced, growth = _spliced(block, own, added) if own else (block, 0)
            blocks.append(spliced)
            files += growth
        if all(new is old for new, old in zip(blocks, self.blocks, strict=True)):
            return self
        return Manifest(blocks=tuple(block for block in blocks if block), files=files)

    def _with_their_lines(self, lines: Set[bytes]) -> Iterator[tuple[Block, list[bytes]]]:
        """Yield each block, with those of the given lines that belong in it, sorted."""
        ordered, start = sorted(lines), 0
        for block, following in zip(self.blocks, self.blocks[1:], strict=False):
            end = bisect_left(ordered, following.first_line, start)
            yield block, ordered[start:end]
            start = end
        if self.blocks:
            yield self.blocks[-1], ordered[start:]


def files_in(checksum: str) -> int:
    """Return the number of files in a checksum. A damaged checksum gives 0, and leads to a full run when used."""
    try:
        return int(checksum.partition(":")[0])
    except ValueError:
        return 0


def _spliced(block: Block, lines: list[bytes], added: Set[bytes]) -> tuple[Block | None, int]:
    """Put in the `added` lines and take out the other `lines`. Returns the block, if any, and the lines gained."""
    text, growth = bytes(block.read()), 0
    pieces: list[bytes | memoryview] = []
    done = 0
    for line in lines:
        place = _place_of(line, text, done)
        pieces.append(memoryview(text)[done:place])
        done = place
        if text.startswith(line + b"\n", place):
            done += len(line) + 1
            growth -= 1
        if line in added:
            pieces.append(line + b"\n")
            growth += 1
    new = b"".join([*pieces, memoryview(text)[done:]])
    if not new:
        return None, growth
    return block if new == text else Block.of(new), growth


def _place_of(line: bytes, text: bytes, low: int = 0) -> int:
    """Find by binary search the offset of the first line, from `low` on, that does not sort before `line`."""
    high = len(text)
    while low < high:
        start = max(text.rfind(b"\n", low, (low + high) // 2) + 1, low)
        end = text.index(b"\n", start)
        if text[start:end] < line:
            low = end + 1
        else:
            high = start
    return low


def _first_and_last_lines(text: bytes | memoryview) -> tuple[bytes, bytes]:
    """Return the first and the last line, without copying the lines between them."""
    length = 256
    while True:
        start, end = bytes(text[:length]), bytes(text[-length:-1])
        if length >= len(text) or (b"\n" in start and b"\n" in end):
            return start.partition(b"\n")[0], end.rpartition(b"\n")[2]
        length *= 4
