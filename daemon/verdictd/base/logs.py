"""The daemon's own log, on standard error. It names no client, and no URL that anyone visited."""

import logging
import os

from aiohttp.http import HttpProcessingError

from verdictd.base.text import printable


def _on_one_line(record: logging.LogRecord) -> bool:
    """Text from a list or a server can't pass itself off as a further log line."""
    record.msg, record.args = printable(record.getMessage()), None
    return True


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp would log a malformed request, with its bytes."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))


def start_logging() -> None:
    handler = logging.StreamHandler()
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    handler.setFormatter(logging.Formatter(f"{stamp}%(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    handler.addFilter(_on_one_line)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("verdictd").setLevel(logging.INFO)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
