"""The samples of one moment, and their encoded forms."""

import zlib
from collections.abc import Iterator, Mapping, Sequence

from rigvitals.metrics.encoding import ENDING, Encoder, Format
from rigvitals.metrics.model import Sample

_GZIP_CONTAINER = 31


class Batch:
    """One round of one collector. It takes over the encoders of the batch that it replaces."""

    def __init__(self, samples: Sequence[Sample] = (), previous: "Batch | None" = None) -> None:
        self.samples = samples
        self._encoders: dict[Format, Encoder] = (
            previous._encoders if previous else {format: Encoder(format) for format in Format}
        )
        self._encoded: dict[Format, bytes] = {}

    def encoded(self, format: Format) -> bytes:
        if format not in self._encoded:
            self._encoded[format] = self._encoders[format](self.samples)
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
            if gzip:
                packer = zlib.compressobj(1, wbits=_GZIP_CONTAINER)
                body = packer.compress(self.body(format)) + packer.flush()
            else:
                body = b"".join([*(b.encoded(format) for b in self.batches.values()), ENDING[format]])
            self._bodies[format, gzip] = body
        return self._bodies[format, gzip]
