"""Reading the files that users name."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from haizea_rm.formats.values.basic import safe_text
from haizea_rm.model.errors import InputError

MB = 1024**2
PIECE = 2**16  # characters that are read at a time

_GZIP_MAGIC = b"\x1f\x8b"
_UNDECODED = re.compile("[\udc80-\udcff]")


class LineError(InputError):
    """Says `problem` of a line of the file being read; `in_file` adds the file."""

    def __init__(self, line: int, problem: object) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line


def in_file(path: Path, error: InputError) -> InputError:
    return InputError(f"{safe_text(str(path))}{',' if isinstance(error, LineError) else ':'} {error}")


def read_text(path: Path, limit: int) -> str:
    """UTF-8, perhaps gzipped, of at most `limit` bytes when unpacked. Lines end in \\n."""
    return "".join(read_pieces(path, limit))


def read_pieces(path: Path, limit: int) -> Iterator[str]:
    """As `read_text`, for a file that may be large. Its size is checked before the first piece."""
    line = 1
    try:
        with ExitStack() as opened:
            data = _measured(path, limit, opened)
            text = opened.enter_context(io.TextIOWrapper(data, "utf-8-sig", "surrogateescape"))
            while piece := text.read(PIECE):
                _require_text(piece, line)
                line += piece.count("\n")
                yield piece
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("the gzip file is damaged or cut off") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def _measured(path: Path, limit: int, opened: ExitStack) -> IO[bytes] | gzip.GzipFile:
    file: IO[bytes] = opened.enter_context(path.open("rb"))
    if not (size := os.fstat(file.fileno()).st_size) or not file.seekable():
        from tempfile import SpooledTemporaryFile

        # A pipe tells no size, and can be read only once.
        pipe, file = file, opened.enter_context(SpooledTemporaryFile(4 * MB))  # noqa: SIM115
        while file.tell() <= limit and (data := pipe.read(PIECE)):
            file.write(data)
        size = file.tell()
        file.seek(0)
    if size > limit:
        raise InputError(f"is larger than the limit of {limit // MB} MB")
    packed = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    file.seek(0)
    if not packed:
        return file
    unpacked = gzip.GzipFile(fileobj=file, mode="rb")
    while unpacked.read(MB):
        if unpacked.tell() > limit:
            raise InputError(f"unpacks to more than the limit of {limit // MB} MB")
    unpacked.rewind()
    return unpacked


def _require_text(piece: str, line: int) -> None:
    if not piece.isascii() and (undecoded := _UNDECODED.search(piece)):
        raise LineError(line + piece.count("\n", 0, undecoded.start()), "is not UTF-8 text; save it as UTF-8")
    if "\0" in piece:
        raise InputError("is not UTF-8 text: it has zero bytes, as UTF-16 and binary files do")
