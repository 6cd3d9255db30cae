"""Log actions that `deltalake` cannot write, spelt as the protocol specifies."""

import json
import struct
import uuid
import zlib

from pyroaring import BitMap64

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def protocol(*features):
    if not features:
        return {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}
    both = {"readerFeatures": list(features), "writerFeatures": list(features)}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **both}}


def field(name, kind, metadata=None):
    return {"name": name, "type": kind, "nullable": True, "metadata": metadata or {}}


def mapped(name, kind, physical, number):
    return field(name, kind, {"delta.columnMapping.physicalName": physical, "delta.columnMapping.id": number})


def struct_of(*fields):
    return {"type": "struct", "fields": list(fields)}


def metadata(fields, partition_by=(), configuration=None, **more):
    """`fields` is a list of them, or a dict of names and types."""
    fields = [field(*pair) for pair in fields.items()] if isinstance(fields, dict) else fields
    body = {
        "id": "00000000-0000-4000-8000-000000000001",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(struct_of(*fields)),
        "partitionColumns": list(partition_by),
        "configuration": configuration or {},
        "createdTime": 0,
    }
    return {"metaData": body | more}


def add(path, values=None, **more):
    body = {"path": path, "partitionValues": values or {}, "size": 1, "modificationTime": 0, "dataChange": True}
    return {"add": body | more}


def remove(path, **more):
    return {"remove": {"path": path, "dataChange": True, **more}}


def z85(data):
    words = struct.unpack(f">{(len(data) + 3) // 4}I", data + bytes(-len(data) % 4))
    return "".join(Z85[word // 85**power % 85] for word in words for power in range(4, -1, -1))


def deletion_vector(root, rows, storage="u"):
    """`storage` is `i` for inline, `u` for a relative file and `p` for an absolute one."""
    bitmap = BitMap64(rows)
    data = struct.pack("<I", 1681511377) + bitmap.serialize()
    vector = {"storageType": storage, "sizeInBytes": len(data), "cardinality": len(bitmap)}
    if storage == "i":
        return vector | {"pathOrInlineDv": z85(data)}
    name = uuid.uuid4()
    file = root / "dv" / f"deletion_vector_{name}.bin"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(struct.pack(f">BI{len(data)}sI", 1, len(data), data, zlib.crc32(data)))
    return vector | {"offset": 1, "pathOrInlineDv": file.as_uri() if storage == "p" else "dv" + z85(name.bytes)}


def delete_rows(table, old, rows, storage="u"):
    """Commit a new deletion vector for the file of the `add` action `old`."""
    gone = remove(old["path"], partitionValues=old["partitionValues"], deletionVector=old.get("deletionVector"))
    new = old | {"deletionVector": deletion_vector(table.path, rows, storage)}
    table.commit(protocol("deletionVectors"), {"add": new}, gone)
