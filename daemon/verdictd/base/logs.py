"""This module sets up the daemon's own log, on standard error. That names no client and no visited URL."""

import logging
import os

from aiohttp.http import HttpProcessingError

from verdictd.base.text import printable


def _on_one_line(record: logging.LogRecord) -> bool:
    """Keeps text from a list or a server from passing for a further log line."""
    record.msg, record.args = printable(record.getMessage()), None
    return True


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Drops aiohttp's record of a malformed request, which would quote its bytes."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))


def start_logging() -> None:
    handler = logging.StreamHandler()
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    handler.setFormatter(logging.Formatter(f"{stamp}%(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    handler.addFilter(_on_one_line)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("verdictd").setLevel(logging.INFO)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
