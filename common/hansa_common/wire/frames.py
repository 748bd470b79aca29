"""Cuts a message into frames, and puts frames together again."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from hansa_common import limits
from hansa_common.arrays import Array
from hansa_common.privacy.gate import Released
from hansa_common.wire import codec
from hansa_common.wire.codec import WireError
from hansa_common.wire.hansa_pb2 import Frame, Header
from hansa_common.wire.messages import Message

_SPOOL_ABOVE = 2**16


class Outgoing:
    """Only a gate makes a `Released`, so nothing is sent that a gate has not passed."""

    def __init__(self, run: str, sequence: int, released: Released) -> None:
        self.header, self._buffers = codec.encode(run, sequence, released.message)
        self.size: int = self.header.ByteSize() + self.header.payload_bytes

    def frames(self) -> Iterator[Frame]:
        chunks = self._chunks()
        yield Frame(header=self.header, chunk=next(chunks, b""))
        for chunk in chunks:
            yield Frame(chunk=chunk)

    def _chunks(self) -> Iterator[bytes]:
        pieces: list[memoryview] = []
        room = limits.CHUNK_BYTES
        for buffer in self._buffers:
            while len(buffer) >= room:
                yield b"".join([*pieces, buffer[:room]])
                buffer, pieces, room = buffer[room:], [], limits.CHUNK_BYTES
            pieces.append(buffer)
            room -= len(buffer)
        if room < limits.CHUNK_BYTES:
            yield b"".join(pieces)


class Incoming:
    """A whole message. Its payload may wait on disk until it is read."""

    def __init__(self, header: Header, payload: Array | IO[bytes]) -> None:
        self.header = header
        self.size: int = header.ByteSize() + header.payload_bytes
        self._payload = payload

    def read(self) -> Message:
        if isinstance(self._payload, np.ndarray):
            return codec.decode(self.header, self._payload)
        self._payload.seek(0)
        return codec.decode(self.header, np.fromfile(self._payload, np.uint8))

    def __del__(self) -> None:
        if not isinstance(self._payload, np.ndarray):
            self._payload.close()


def receive(frames: Iterator[Frame], most_bytes: int, spool: Path | None = None) -> Incoming | None:
    """The next message, or None if the stream ends before it is whole."""
    first = next(frames, None)
    if first is None:
        return None
    if not first.HasField("header"):
        raise WireError("a message began without its header.")
    header = Header()
    header.CopyFrom(first.header)  # or the header would keep the first chunk alive
    size = header.payload_bytes
    if size > most_bytes:
        raise WireError(f"a message of {size:,} bytes is past the limit of {most_bytes:,}.")
    payload: Array | IO[bytes]
    payload = tempfile.TemporaryFile(dir=spool) if spool and size > _SPOOL_ABOVE else np.empty(size, np.uint8)  # noqa: SIM115
    incoming, filled, chunk = Incoming(header, payload), 0, first.chunk
    while True:
        if filled + len(chunk) > size:
            raise WireError("a message is longer than its header says.")
        if isinstance(payload, np.ndarray):
            payload.data[filled : filled + len(chunk)] = chunk
        else:
            payload.write(chunk)
        filled += len(chunk)
        if filled == size:
            return incoming
        frame = next(frames, None)
        if frame is None:
            return None
        if not (chunk := frame.chunk) or frame.HasField("header"):
            raise WireError("a message is shorter than its header says.")
