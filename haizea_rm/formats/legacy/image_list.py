"""Haizea's .images file: each image with its size, a line with #, and then an image for each lease."""

import re
from pathlib import Path

from haizea_rm.formats.files.table import MAX_TITLES
from haizea_rm.formats.files.textfile import MB, LineError, in_file, read_text
from haizea_rm.formats.legacy.ini import words
from haizea_rm.formats.requests.request import MAX_IMAGE_NAME
from haizea_rm.formats.values.basic import parse_text, safe_text, shown
from haizea_rm.formats.values.sizes import parse_size
from haizea_rm.model.errors import InputError

MAX_BYTES = 32 * MB
MAX_LINE = 2000  # characters

_COMMENT = re.compile(r"(?:^|\s)[#;].*")


def read_image_list(path: Path) -> tuple[tuple[tuple[str, int], ...], list[str]]:
    """The name and MB of each lease's image, and warnings."""
    reader = _Reader()
    try:
        for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1):
            try:
                reader.read(line, number)
            except InputError as error:
                raise LineError(number, error) from None
        if not reader.listed:
            raise InputError(
                "gives no lease an image: after the sizes come a line with #, and an id on each line"
            )
    except InputError as error:
        raise in_file(path, error) from None
    return tuple(reader.listed), [f"{safe_text(path.name)}: {title}" for title in reader.titles]


class _Reader:
    """The number of fields tells the two parts apart, so # may begin a comment too."""

    def __init__(self) -> None:
        self._images: dict[str, tuple[str, int]] = {}
        self._separated = False
        self.listed: list[tuple[str, int]] = []
        self.titles: list[str] = []

    def read(self, line: str, number: int) -> None:
        if len(line) > MAX_LINE:
            raise InputError(f"is longer than the limit of {MAX_LINE} characters")
        self._separated |= bool(self._images) and line.lstrip().startswith("#")
        fields = [field for field in words(_COMMENT.sub("", line).replace(";", " ")) if field]
        if not fields:
            return
        if len(fields) == 2 and fields[1][0].isdigit() and not self.listed:
            image = parse_text(fields[0], MAX_IMAGE_NAME), parse_size(fields[1])
            if self._images.setdefault(fields[0], image) != image:
                raise InputError(f"gives {shown(fields[0])} a second size")
        elif not self._images and len(self.titles) < MAX_TITLES:
            self.titles.append(f"line {number} is taken as a title: {shown(line.strip())}")
        elif len(fields) == 1 and self._separated:
            if fields[0] not in self._images:
                raise InputError(f"the image {shown(fields[0])} has no size above the line with #")
            self.listed.append(self._images[fields[0]])
        else:
            expected = "one image id" if self._separated else "an image id and its MB, or a line with #"
            raise InputError(f"expected {expected}, not {shown(line.strip())}")
