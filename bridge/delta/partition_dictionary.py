"""Give each partition of a checkpoint a code, so that it is parsed once however many row groups name it."""

import threading
from collections.abc import Iterator
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from bridge.delta.actions import PartitionValues, parse_partition_values
from bridge.delta.file_batch import ArrowArray, check_text


class PartitionDictionary:
    """Holds the distinct partitions that have been read so far. It is safe to use from several threads."""

    def __init__(self) -> None:
        self.partitions: list[PartitionValues] = [{}]
        """A partition's code is its position here. The list only grows."""
        self._texts = pa.array([""])
        self._mutex = threading.Lock()

    def encode(self, maps: ArrowArray) -> ArrowArray:
        """Return the code of each row of an `add.partitionValues` column."""
        if not len(maps.keys):
            return pa.repeat(pa.scalar(0, pa.int32()), len(maps))
        check_text(maps.keys)
        check_text(maps.items)
        numbers = _number_rows(maps)
        coded = pc.dictionary_encode(numbers)
        distinct = pc.take(maps, pc.index_in(coded.dictionary, value_set=numbers))
        texts = _as_one_text(distinct)
        with self._mutex:
            codes = pc.index_in(texts, value_set=self._texts)
            if codes.null_count:
                is_new = pc.invert(pc.is_valid(codes))
                new_codes = pa.array(range(len(self.partitions), len(self.partitions) + codes.null_count), pa.int32())
                codes = pc.replace_with_mask(codes, is_new, new_codes)
                self.partitions += list(_parse(pc.filter(distinct, is_new)))  # If one is damaged, none is added.
                self._texts = pa.concat_arrays([self._texts, pc.filter(texts, is_new)])
        return pc.take(codes, coded.indices)


def _number_rows(maps: ArrowArray) -> ArrowArray:
    """Give equal rows the same number, by comparing their first key and value, then their second, and so on."""
    pairs = _number_pairs(maps.keys, maps.items)
    starts = maps.offsets[:-1]
    lengths = pc.subtract(maps.offsets[1:], maps.offsets[:-1])
    shortest, longest = pc.min_max(lengths).as_py().values()

    def pair_at(position: int) -> ArrowArray:
        places = pc.add(starts, position)
        if position >= shortest:
            places = pc.if_else(pc.greater(lengths, position), places, None)
        return pc.coalesce(pc.take(pairs, places), -1)

    numbers = pair_at(0)
    for position in range(1, longest):
        numbers = _number_pairs(numbers, pair_at(position))
    return numbers


def _number_pairs(left: ArrowArray, right: ArrowArray) -> ArrowArray:
    """Give the same number to rows that are equal in both columns. Only `right` may have nulls."""
    left, right = map(pc.dictionary_encode, (left, right))  # This is free if Parquet's own dictionary was read.
    null = len(right.dictionary)
    spread = pc.multiply(left.indices, pa.scalar(null + 1, pa.int64()))
    return pc.add(spread, pc.coalesce(right.indices, null))


def _as_one_text(maps: ArrowArray) -> ArrowArray:
    """Turn each row into a text. Each key and value follows its length, so different rows give different texts."""
    parts = []
    for column in (maps.keys, maps.items):
        texts = pc.coalesce(_as_text(column), "")  # As a partition value, the empty text is null too.
        parts += [_as_text(pc.binary_length(texts)), texts]
    pairs = pc.binary_join_element_wise(*parts, ":")
    return pc.binary_join(pa.ListArray.from_arrays(maps.offsets, pairs), ":")


def _as_text(column: ArrowArray) -> ArrowArray:
    return column.cast(pa.string())


def _parse(maps: ArrowArray) -> Iterator[PartitionValues]:
    keys, values = (_as_text(column).to_pylist() for column in (maps.keys, maps.items))
    pairs = list(zip(keys, values, strict=True))
    return (parse_partition_values(pairs[start:end]) for start, end in pairwise(maps.offsets.to_pylist()))
