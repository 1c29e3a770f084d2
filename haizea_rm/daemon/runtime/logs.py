"""The daemon's log: one line for each record, on standard error."""

import logging
from datetime import datetime, tzinfo

from twisted.logger import STDLibLogObserver, globalLogBeginner


class LineFormatter(logging.Formatter):
    def __init__(self, zone: tzinfo) -> None:
        super().__init__()
        self._zone = zone

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        text = record.message
        if not text.isprintable():  # users' text must not forge a line, or drive a terminal
            text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
        time = datetime.fromtimestamp(record.created, self._zone).isoformat(timespec="milliseconds")
        return f"{time} {record.levelname} {text}"


def start_logging(zone: tzinfo) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(zone))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("haizea_rm").setLevel(logging.INFO)
    globalLogBeginner.beginLoggingTo([STDLibLogObserver()], redirectStandardIO=False)  # type: ignore[list-item]
