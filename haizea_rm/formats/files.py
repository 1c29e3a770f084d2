"""Reading the files that users name."""

import gzip
import io
import zlib
from pathlib import Path

from haizea_rm.formats.values import safe_text
from haizea_rm.model.errors import InputError

MB = 1024**2
_GZIP_MAGIC = b"\x1f\x8b"


class LineError(InputError):
    """Says `problem` of a line of the file being read; `in_file` adds the file."""

    def __init__(self, line: int, problem: object) -> None:
        super().__init__(f"line {line}: {problem}")


def in_file(path: Path, error: InputError) -> InputError:
    return InputError(f"{safe_text(str(path))}{',' if isinstance(error, LineError) else ':'} {error}")


def read_text(path: Path, limit: int) -> str:
    """UTF-8, perhaps gzipped, of at most `limit` bytes when unpacked. Lines end in \\n."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"is larger than the limit of {limit // MB} MB")
    if data.startswith(_GZIP_MAGIC):
        data = _unpack(data, limit)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LineError(
            data.count(b"\n", 0, error.start) + 1, "is not UTF-8 text; save it as UTF-8"
        ) from None
    if "\0" in text:
        raise InputError("is not UTF-8 text: it has zero bytes, as UTF-16 and binary files do")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unpack(data: bytes, limit: int) -> bytes:
    try:
        with gzip.open(io.BytesIO(data)) as packed:
            if packed.seek(limit + 1) > limit:  # measures it without keeping it
                raise InputError(f"unpacks to more than the limit of {limit // MB} MB")
        return gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("the gzip file is damaged or cut off") from None
