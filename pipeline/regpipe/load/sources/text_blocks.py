"""A text file -> blocks of whole lines in UTF-8."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

from regpipe.config.encoding import detect_encoding
from regpipe.errors import DataError
from regpipe.load import source as sources
from regpipe.load.source import Source, UnsettledError

LONGEST_ROW = 16_000_000


def utf8_blocks(source: Source, file: Path, encoding: str | None) -> Iterator[bytes]:
    """The text in UTF-8 with Unix line ends. The first block that is not ASCII settles the encoding."""
    decoder, held = None, b""
    for block in _blocks(file):
        if not decoder and (encoding or not block.isascii() or b"\0" in block):
            encoding = codecs.lookup(encoding or detect_encoding(block)).name
            decoder = codecs.getincrementaldecoder(encoding)()
            if not encoding.startswith("utf-8"):
                source.how.append(encoding.upper().replace("CP125", "Windows-125"))
        if decoder and not str(encoding).startswith("utf-8"):
            try:
                block = decoder.decode(block).encode()
            except UnicodeError:
                raise not_text(source.name, str(encoding)) from None
        block, held = held + block, b""
        if b"\r" in block:
            if block.endswith(b"\r"):  # its \n may open the next block
                block, held = block[:-1], b"\r"
            if pairs(b"\r\n", block) == occurrences(b"\r", block):
                block = block.replace(b"\r", b"")
            else:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield block
    if held:
        yield b"\n"


def _blocks(file: Path) -> Iterator[bytes]:
    """Each up to a line end, which is found first so that the bytes are not copied again."""
    with file.open("rb") as stream:
        while True:
            start = stream.tell()
            stream.seek(start + sources.PIECE_BYTES)
            size = sources.PIECE_BYTES + len(stream.readline(LONGEST_ROW))
            stream.seek(start)
            if not (block := stream.read(size)):
                return
            yield block


def not_text(place: str, encoding: str) -> DataError:
    return UnsettledError(
        f"{place} is not {encoding} text. If it is a text table, save it as UTF-8, "
        'or name its encoding under [data], as in encoding = "cp1250".'
    )


def _codes(block: bytes) -> npt.NDArray[np.uint8]:
    """NumPy counts and compares bytes several times as fast as `bytes` does."""
    return np.frombuffer(block, np.uint8)


def occurrences(byte: bytes, block: bytes) -> int:
    return int(np.count_nonzero(_codes(block) == ord(byte)))


def pairs(pair: bytes, block: bytes) -> int:
    return int(np.count_nonzero((_codes(block)[:-1] == pair[0]) & (_codes(block)[1:] == pair[1])))


def up_to_line(blocks: Iterator[bytes], last: int) -> Iterator[bytes]:
    for block in blocks:
        if (lines := occurrences(b"\n", block)) >= last:
            yield block[: np.flatnonzero(_codes(block) == ord("\n"))[last - 1] + 1]
            return
        yield block
        last -= lines
