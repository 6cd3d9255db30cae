"""Name an Iceberg table's files, below the output. A file with any other name is not ours."""

import re
import time

from bridge.datafiles.copy.names import Origin
from bridge.delta.actions import DataFile
from bridge.storage.store import OWN_FOLDER

# The table's location is a folder of its own, because Trino's DROP TABLE deletes all that lies below it.
ICEBERG_FOLDER = f"{OWN_FOLDER}/iceberg"
METADATA = f"{ICEBERG_FOLDER}/metadata"
DELETES = f"{ICEBERG_FOLDER}/deletes"
COPIES = f"{ICEBERG_FOLDER}/copies"
VERSION_HINT = f"{METADATA}/version-hint.text"

MANIFEST_OR_LIST = re.compile(rf"{METADATA}/(snap-[0-9]+(-reuses)?|[0-9]+-[md][0-9]+)\.avro")
DELETE_FILE = re.compile(rf"{DELETES}/[0-9a-f]{{24}}-[0-9a-f]{{12}}\.parquet")


def metadata_file(number: int) -> str:
    """Name a metadata file as a reader of `version-hint.text` expects."""
    return f"v{number}.metadata.json"


def number_from_the_clock() -> int:
    """Return a number to count metadata files from, when earlier files may have been deleted or rolled back.

    Engines cache a file by its URL, so no URL may be used twice. This number rises faster than syncs can follow each
    other. It comes round every 124 days, because Java's readers hold it in 32 bits.
    """
    return 2**24 + int(time.time() * 100) % 2**30


def number_of_metadata_file(name: str) -> int | None:
    """Return the number in a metadata file's name, or None if we would never give a file this name."""
    match = re.fullmatch(r"v([1-9][0-9]{0,17})\.metadata\.json", name)
    return int(match[1]) if match else None


def number_of_metadata_url(url: str) -> int | None:
    _, found, name = url.rpartition(f"/{METADATA}/")
    return number_of_metadata_file(name) if found else None


def manifest_list_name(snapshot_id: int, *, reuses_files: bool) -> str:
    """Name a manifest list. The name tells `gc` whether the snapshot took up a copy or a delete file that was there."""
    return f"snap-{snapshot_id}{'-reuses' if reuses_files else ''}.avro"


def is_manifest_list(key: str) -> bool:
    return key.startswith(f"{METADATA}/snap-")


def reuses_files(key: str) -> bool:
    return key.endswith("-reuses.avro")


def manifest_name(snapshot_id: int, number: int, *, of_deletes: bool) -> str:
    return f"{snapshot_id}-{'d' if of_deletes else 'm'}{number}.avro"


def delete_file_key(url: str, file: DataFile) -> str:
    """Name a delete file. It holds the URL of its data file, so the name depends on that URL."""
    origin = Origin.of(url, file.deletion_vector_id)
    return f"{DELETES}/{origin.path}-{origin.deletion_vector}.parquet"
