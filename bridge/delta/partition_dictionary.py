"""A number for each partition of a checkpoint. Every row group may name every partition, and each is parsed once."""

import threading
from collections.abc import Iterator
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from bridge.delta.actions import PartitionValues, parse_partition_values
from bridge.delta.file_batch import ArrowArray, check_text


class PartitionDictionary:
    """From any thread."""

    def __init__(self) -> None:
        self.partitions: list[PartitionValues] = [{}]
        """By code. It only grows."""
        self._spellings = pa.array([""])
        self._mutex = threading.Lock()

    def encode(self, maps: ArrowArray) -> ArrowArray:
        """The code of each row of an `add.partitionValues` column."""
        if not len(maps.keys):
            return pa.repeat(pa.scalar(0, pa.int32()), len(maps))
        check_text(maps.keys)
        check_text(maps.items)
        numbers = _number_rows(maps)
        coded = pc.dictionary_encode(numbers)
        distinct = pc.take(maps, pc.index_in(coded.dictionary, value_set=numbers))
        spellings = _spell(distinct)
        with self._mutex:
            codes = pc.index_in(spellings, value_set=self._spellings)
            if codes.null_count:
                is_new = pc.invert(pc.is_valid(codes))
                new_codes = pa.array(range(len(self.partitions), len(self.partitions) + codes.null_count), pa.int32())
                codes = pc.replace_with_mask(codes, is_new, new_codes)
                self.partitions += list(_parse(pc.filter(distinct, is_new)))  # All, or none if one is damaged.
                self._spellings = pa.concat_arrays([self._spellings, pc.filter(spellings, is_new)])
        return pc.take(codes, coded.indices)


def _number_rows(maps: ArrowArray) -> ArrowArray:
    """Rows with one number are alike. They are told apart by their first entry, then by their second, and so on."""
    entries = _number_pairs(maps.keys, maps.items)
    starts, lengths = maps.offsets[:-1], pc.subtract(maps.offsets[1:], maps.offsets[:-1])
    shortest, longest = pc.min_max(lengths).as_py().values()

    def entry_at(position: int) -> ArrowArray:
        places = pc.add(starts, position)
        if position >= shortest:
            places = pc.if_else(pc.greater(lengths, position), places, None)
        return pc.coalesce(pc.take(entries, places), -1)

    numbers = entry_at(0)
    for position in range(1, longest):
        numbers = _number_pairs(numbers, entry_at(position))
    return numbers


def _number_pairs(left: ArrowArray, right: ArrowArray) -> ArrowArray:
    """Rows with one number are alike in both columns. Only `right` may have nulls."""
    left, right = map(pc.dictionary_encode, (left, right))  # Free if read with Parquet's own dictionary.
    null = len(right.dictionary)
    spread = pc.multiply(left.indices, pa.scalar(null + 1, pa.int64()))
    return pc.add(spread, pc.coalesce(right.indices, null))


def _spell(maps: ArrowArray) -> ArrowArray:
    """A text for each row. Each key and value follows its length, so that rows which differ never read the same."""
    parts = []
    for column in (maps.keys, maps.items):
        texts = pc.coalesce(_as_text(column), "")  # As a partition value, the empty text is null too.
        parts += [_as_text(pc.binary_length(texts)), texts]
    entries = pc.binary_join_element_wise(*parts, ":")
    return pc.binary_join(pa.ListArray.from_arrays(maps.offsets, entries), ":")


def _as_text(column: ArrowArray) -> ArrowArray:
    return column.cast(pa.string())


def _parse(maps: ArrowArray) -> Iterator[PartitionValues]:
    keys, values = (_as_text(column).to_pylist() for column in (maps.keys, maps.items))
    pairs = list(zip(keys, values, strict=True))
    return (parse_partition_values(pairs[start:end]) for start, end in pairwise(maps.offsets.to_pylist()))
