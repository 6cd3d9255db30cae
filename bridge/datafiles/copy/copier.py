"""Make copies, on threads or on a Dask cluster."""

import queue
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bridge.config.options import Options
from bridge.datafiles.copy.batches import read_batches
from bridge.datafiles.copy.schema_adapter import SchemaAdapter, arrow_type
from bridge.datafiles.parquet import calendars
from bridge.datafiles.parquet.footer import Footer
from bridge.datafiles.parquet.reader import DataFileReader, open_data_file
from bridge.datafiles.parquet.writer import open_writer
from bridge.datafiles.readers import CopyTask
from bridge.delta.deletion_vectors import deleted_rows
from bridge.delta.paths import resolve_path
from bridge.errors import RESTORE, BridgeError, LogError, Malformed, extra
from bridge.storage.location import Location
from bridge.storage.registry import open_store
from bridge.threads import CORES, READ_TIMEOUT, each, waiting_for

_WITHOUT_WORKERS = 2 * READ_TIMEOUT


def make_copies(tasks: Sequence[CopyTask], options: Options, tmp_folder: str, done: Callable[[], None]) -> None:
    make = partial(
        make_copy,
        table=options.table,
        output=options.output,
        storage_options=dict(options.storage_options),
        output_settings=dict(options.output_settings),
        tmp_folder=tmp_folder,
    )
    if options.scheduler:
        _on_cluster(make, tasks, options.scheduler, done)
    else:

        def make_here(task: CopyTask) -> None:
            make(task)
            done()

        each(make_here, tasks, CORES)


def make_copy(
    task: CopyTask,
    table: Location,
    output: Location,
    storage_options: Mapping[str, Any],
    output_settings: Mapping[str, Any],
    tmp_folder: str,
) -> None:
    store = open_store(output, output_settings, tmp_folder)
    if task.source is None:
        assert task.schema
        schema = pa.schema({field.name: arrow_type(field.type) for field in task.schema.fields})
        with store.create(task.key) as sink:
            open_writer(sink, schema).close()
        return
    location = resolve_path(task.source.path, table)
    vector = task.source.deletion_vector
    deleted = deleted_rows(vector, table, storage_options) if vector else None
    with open_data_file(location, storage_options) as reader, store.create(task.key) as sink:
        if deleted and deleted.max() >= reader.footer.rows:
            raise LogError(
                f"The deletion vector of {location} names rows that the file lacks.",
                RESTORE,
                code="deletion_vector_damaged",
            )
        adapter = None
        if task.schema:
            adapter = SchemaAdapter(task.schema, reader.arrow_schema, _rebaser(reader.footer) if task.rebase else None)
        try:
            with open_writer(sink, adapter.schema if adapter else reader.arrow_schema) as writer:
                for batch in _live_batches(reader, deleted):
                    writer.write_batch(adapter.adapt(batch) if adapter else batch)
        except pa.ArrowException as error:  # The file has a value that its column's type cannot hold.
            raise Malformed(str(error).partition("\n")[0]) from error


def _live_batches(reader: DataFileReader, deleted: Any) -> Iterator[Any]:
    start = 0
    for batch in read_batches(reader):
        end = start + len(batch)
        if deleted and deleted.range_cardinality(start, end):
            kept = (type(deleted)(range(start, end)) - deleted).to_array()
            positions = pa.Array.from_buffers(pa.int64(), len(kept), [None, pa.py_buffer(kept)])
            batch = batch.take(pc.subtract(positions, start))
        start = end
        if len(batch):
            yield batch
    if start != reader.footer.rows:
        raise Malformed(f"it holds {start:,} rows, and its footer says {reader.footer.rows:,}")


def _rebaser(footer: Footer) -> Callable[[str, int, Any], Any]:
    """Return a function that takes a column's values out of Spark's legacy calendar, if they are in it."""
    columns = list(footer.root.columns())
    zone = calendars.writers_zone(footer.properties)

    def rebase(delta_type: str, position: int, values: Any) -> Any:
        is_int96 = columns[position].physical == "INT96"
        if delta_type not in ("date", "timestamp") or not calendars.is_legacy(footer.properties, int96=is_int96):
            return values
        numbers = values.cast(pa.int32() if delta_type == "date" else pa.int64())
        is_old = pc.less(numbers, 0)  # Only these few values go through Python.
        old = numbers.filter(is_old).to_pylist()
        if delta_type == "date":
            rebased = [calendars.rebase_day(day) for day in old]
        else:
            rebased = [calendars.rebase_microseconds(moment, zone) for moment in old]
        return pc.replace_with_mask(numbers, is_old, pa.array(rebased, numbers.type)).cast(values.type)

    return rebase


def _on_cluster(
    make: Callable[[CopyTask], None], tasks: Sequence[CopyTask], address: str, done: Callable[[], None]
) -> None:
    with extra("dask"):
        from distributed import Client, KilledWorker

    try:
        with waiting_for(f"the Dask cluster at {address}"), Client(address, set_as_default=False) as client:
            # Bind with `partial`, or Dask would look for tasks of its own inside ours.
            futures = [client.submit(partial(make, task), pure=False) for task in tasks]
            finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
            for future in futures:
                future.add_done_callback(finished.put)
            for _ in futures:
                _next_finished(finished, lambda: bool(client.nthreads())).result()
                done()
    except (OSError, ValueError, KilledWorker) as error:
        raise BridgeError(
            f"The Dask cluster at {address} failed: {error}",
            "It needs workers that have Delta Bridge, and access to the table.",
            code="cluster_failed",
        ) from error


def _next_finished(finished: "queue.SimpleQueue[Any]", has_workers: Callable[[], bool]) -> Any:
    """Wait for a task to end. A copy may take any time, but a cluster that stays without workers will never make it."""
    last_seen = time.monotonic()
    while time.monotonic() < last_seen + _WITHOUT_WORKERS:
        with suppress(queue.Empty):
            return finished.get(timeout=1)
        if has_workers():
            last_seen = time.monotonic()
    raise TimeoutError(f"it has had no workers for {_WITHOUT_WORKERS:.0f} s.")
