"""Search all that Delta Bridge has written for a value. These functions use no code of `bridge`."""

import base64
import io
import zlib
from contextlib import suppress
from pathlib import Path

import fastavro
import pyarrow.parquet as pq

OUR_FOLDERS = ("_delta_bridge", "_symlink_format_manifest")


def files_holding(value, output):
    """Return our files and folders that hold the text, in their name or anywhere in their decompressed content."""
    paths = [path for folder in OUR_FOLDERS for path in Path(output, folder).rglob("*")]
    return sorted(
        str(path.relative_to(output))
        for path in paths
        if value in str(path) or (path.is_file() and value.encode() in _decompressed(path.read_bytes()))
    )


def _decompressed(data):
    parts = [data]
    if data.startswith(b"PAR1"):
        parts.append(repr(pq.read_table(io.BytesIO(data)).to_pylist()).encode())
    elif data.startswith(b"Obj"):
        reader = fastavro.reader(io.BytesIO(data))
        parts.append(repr(list(reader)).encode())
        for text in reader.metadata.values():  # Our own index lies in the header, compressed.
            with suppress(ValueError, zlib.error):
                parts.append(zlib.decompress(base64.b64decode(text)))
    return b"".join(parts)
