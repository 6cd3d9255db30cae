"""Decode Thrift's compact protocol, as far as a Parquet footer needs it. A struct becomes a dict by field number."""

from typing import Any

from bridge.errors import Malformed

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_MAX_DEPTH = 32


def decode_struct(data: bytes, stop_after: int | None = None) -> dict[int, Any]:
    try:
        return _Decoder(data).struct(0, stop_after)
    except IndexError:
        raise Malformed("its footer is cut short") from None


class _Decoder:
    """Decodes one buffer. Every value takes at least a byte, so the size of the input bounds the work."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def struct(self, depth: int, stop_after: int | None = None) -> dict[int, Any]:
        fields: dict[int, Any] = {}
        number = 0
        while stop_after not in fields and (header := self._byte()):
            step, kind = header >> 4, header & 0xF
            number = number + step if step else self._signed()
            fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else self._value(kind, depth + 1)
        return fields

    def _value(self, kind: int, depth: int) -> Any:
        if kind in (_I16, _I32, _I64):
            return self._signed()
        if kind == _BINARY:
            return self._bytes(self._unsigned())
        if depth > _MAX_DEPTH:
            raise Malformed("its footer is nested too deeply")
        if kind == _STRUCT:
            return self.struct(depth)
        if kind in (_LIST, _SET):
            header = self._byte()
            length = self._unsigned() if header >> 4 == 0xF else header >> 4
            return [self._value(header & 0xF, depth + 1) for _ in range(length)]
        if kind in (_TRUE, _FALSE, _BYTE):
            return self._byte()
        if kind == _DOUBLE:
            return self._bytes(8)
        raise Malformed("its footer cannot be decoded")

    def _byte(self) -> int:
        self._position += 1
        return self._data[self._position - 1]

    def _bytes(self, length: int) -> bytes:
        if length > len(self._data) - self._position:
            raise IndexError
        self._position += length
        return self._data[self._position - length : self._position]

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise Malformed("its footer holds a number that never ends")

    def _signed(self) -> int:
        zigzag = self._unsigned()
        return (zigzag >> 1) ^ -(zigzag & 1)
