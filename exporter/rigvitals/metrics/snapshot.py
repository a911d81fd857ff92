"""The samples of one moment, and their encoded forms."""

import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from rigvitals.metrics.encoding import ENDING, Encoder, Format, Text
from rigvitals.metrics.model import Sample

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"


class Batch:
    """One round of one collector. It takes over the encoders of the batch that it replaces."""

    def __init__(self, samples: Sequence[Sample] = (), previous: "Batch | None" = None) -> None:
        self.samples = samples
        self._encoders: dict[Format, Encoder] = (
            previous._encoders if previous else {format: Encoder(format) for format in Format}
        )
        self._encoded: dict[Format, Text] = {}

    def encoded(self, format: Format) -> Text:
        if format not in self._encoded:
            self._encoded[format] = self._encoders[format].in_parts(self.samples)
        return self._encoded[format]


class Snapshot:
    """The batches that are fresh at one moment, by collector. No two hold the same metric family."""

    def __init__(self, batches: Mapping[str, Batch]) -> None:
        self.batches = batches
        self._bodies: dict[tuple[Format, bool], bytes] = {}

    def __iter__(self) -> Iterator[Sample]:
        for batch in self.batches.values():
            yield from batch.samples

    def ready_body(self, format: Format, gzip: bool) -> bytes | None:
        """Return the cached body, or None if this format has not been encoded yet."""
        return self._bodies.get((format, gzip))

    def body(self, format: Format, gzip: bool = False) -> bytes:
        if (format, gzip) not in self._bodies:
            texts = [batch.encoded(format) for batch in self.batches.values()]
            steady = tuple([text.steady for text in texts])
            rest = b"".join([*(text.changing for text in texts), ENDING[format]])
            self._bodies[format, gzip] = _gzip(steady, rest) if gzip else b"".join([*steady, rest])
        return self._bodies[format, gzip]


def _gzip(steady: tuple[bytes, ...], rest: bytes) -> bytes:
    """Return one gzip member, which any client can read, whose first blocks are compressed only when they change."""
    start, checksum, size = _gzip_start(steady)
    trailer = struct.pack("<II", zlib.crc32(rest, checksum), (size + len(rest)) % 2**32)
    return b"".join([start, _deflate(rest, zlib.Z_FINISH), trailer])


@lru_cache(3)
def _gzip_start(steady: tuple[bytes, ...]) -> tuple[bytes, int, int]:
    text = b"".join(steady)
    return _GZIP_HEADER + _deflate(text, zlib.Z_FULL_FLUSH), zlib.crc32(text), len(text)


def _deflate(text: bytes, ending: int) -> bytes:
    packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    return packer.compress(text) + packer.flush(ending)
