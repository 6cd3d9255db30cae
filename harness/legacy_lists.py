"""Files with an array in the forms of Spark's `writeLegacyFormat`. pyarrow has neither, so its footer is edited."""

import pyarrow as pa
import pyarrow.parquet as pq

# Each pair has a piece of a footer in Thrift's compact form, and what takes its place.
FORMS = {
    "with three levels": [(b"\x04list", b"\x03bag"), (b"\x07element", b"\x05array")],
    "with two levels": [
        (b"\x19\x4c", b"\x19\x3c"),  # The schema has three nodes, and not four.
        (b"\x35\x04\x18\x04list\x15\x02\x00", b""),  # The repeated group goes.
        (b"\x25\x00\x18\x07element", b"\x25\x04\x18\x05array"),  # The element is repeated in its place.
        (b"\x38\x01x\x04list\x07element", b"\x28\x01x\x05array"),  # So the column has a shorter path.
    ],
}


def write_legacy_list(file, form, *, with_ids):
    """Write one row, whose column `x` holds `[7, 8]`. `with_ids` gives `x` the id 1, and its elements the id 2."""
    of_column, of_elements = ({"PARQUET:field_id": number} if with_ids else None for number in "12")
    kind = pa.list_(pa.field("element", pa.int64(), nullable=False, metadata=of_elements))
    data = pa.table([[[7, 8]]], pa.schema([pa.field("x", kind, metadata=of_column)]))
    pq.write_table(data, file, store_schema=False)
    content = file.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    footer = content[start:-8]
    for old, new in FORMS[form]:
        assert old in footer, old
        footer = footer.replace(old, new)
    file.write_bytes(content[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    assert pq.read_table(file).to_pylist() == [{"x": [7, 8]}]
