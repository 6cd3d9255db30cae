"""Set sorted entries aside in blocks, so that a full run needs little memory however many files the table has."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from bridge.formats.iceberg.entries import ENTRIES, ManifestEntries
from bridge.formats.spool import Spool


class Block(Struct, frozen=True, kw_only=True):
    """Stands for some entries that are sorted by URL."""

    first: bytes
    last: bytes
    rows: int
    size: int
    """Says roughly how many bytes the entries take in memory."""
    read: Callable[[], "pa.RecordBatch"]


def set_aside(entries: ManifestEntries, spool: Spool, rows_per_block: int) -> list[Block]:
    """Cut sorted entries into blocks, which stay in memory while the spool has room."""
    size = entries.get_total_buffer_size()
    in_memory = spool.has_room_for(size)
    blocks = []
    for batch in entries.to_batches(rows_per_block):
        if len(batch):
            urls = pc.struct_field(batch["data"], "url")
            if in_memory:
                read = partial(batch.slice, 0)
            else:
                read = partial(_read_back, spool.put_on_disk(memoryview(batch.serialize())))
            first, last = urls[0].as_py(), urls[-1].as_py()
            blocks.append(
                Block(first=first, last=last, rows=len(batch), size=size * len(batch) // len(entries), read=read)
            )
    return blocks


def _read_back(read: Callable[[], bytes]) -> "pa.RecordBatch":
    return pa.ipc.read_record_batch(pa.py_buffer(read()), ENTRIES)
