"""Reading standard input in batches, without waiting for a batch to fill."""

import codecs
import io
from collections.abc import Iterator

from recurra.errors import RecurraError

_CHUNK_BYTES = 1 << 16


def batches(stream: io.BufferedIOBase, encoding: str, longest: int) -> Iterator[list[str]]:
    """The complete lines that have arrived, whenever there are some.

    A line is cut one character past `longest`, so an endless one takes no more memory. Bytes that
    are not in the encoding become lone surrogates.
    """
    try:
        "".encode(encoding)  # Refuses codecs such as zlib, which are not for text.
        decode = codecs.getincrementaldecoder(encoding)("surrogateescape")
    except LookupError:
        raise RecurraError(
            f"Unknown text encoding {encoding!r}. Give a name such as utf-8, gb18030 or utf-16."
        ) from None
    decoder = io.IncrementalNewlineDecoder(decode, translate=True)
    unfinished = ""
    while True:
        chunk = stream.read1(_CHUNK_BYTES)
        try:
            text = unfinished + decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            raise RecurraError(
                f"Expected input in {encoding}, but {error}. Name its encoding with --encoding."
            ) from None
        *lines, unfinished = text.split("\n")
        unfinished = unfinished[: longest + 2]
        if unfinished and not chunk:
            lines.append(unfinished)
        if lines:
            yield [line.removeprefix("\ufeff")[: longest + 1] for line in lines]
        if not chunk:
            return
