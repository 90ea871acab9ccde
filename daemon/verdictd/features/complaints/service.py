"""Takes complaints, no faster than a person would send them, and expires them."""

import asyncio
import time
from collections import deque
from collections.abc import Hashable
from contextlib import suppress

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.features.complaints.table import Complaint, expire_complaints, file_complaint
from verdictd.store.database import Database

#: One client, and all together, may send this many in any `_WINDOW_SECONDS`.
MAX_COMPLAINTS_EACH = 5
MAX_COMPLAINTS = 300

_WINDOW_SECONDS = 600
_EXPIRY_SECONDS = 600
#: A complaint names no client, so it can wait for its review even where no log is kept.
_DAYS_WITHOUT_LOG = 7


class Complaints:
    def __init__(self, database: Database, log_days: float) -> None:
        self._database, self._days = database, log_days or _DAYS_WITHOUT_LOG
        #: Only memory holds when each came, from whom and of which URL.
        self._recent: deque[tuple[float, Hashable, str]] = deque()
        self._writing = asyncio.Lock()  # a database that hangs must tie up one thread, not all

    async def file(self, sender: Hashable, complaint: Complaint) -> bool:
        """Returns False if there are too many. Sending the same one again adds nothing."""
        now = time.monotonic()
        while self._recent and self._recent[0][0] < now - _WINDOW_SECONDS:
            self._recent.popleft()
        sent = [url for _, who, url in self._recent if who == sender]
        if complaint.url in sent:
            return True
        if len(sent) >= MAX_COMPLAINTS_EACH or len(self._recent) >= MAX_COMPLAINTS:
            return False
        self._recent.append(entry := (now, sender, complaint.url))
        filed = False
        try:
            async with self._writing:
                filed = await asyncio.to_thread(file_complaint, self._database, complaint)
        finally:
            if not filed and entry in self._recent:
                self._recent.remove(entry)
        return filed

    async def run(self) -> None:
        while True:
            with suppress(DatabaseUnavailableError):
                await asyncio.to_thread(self._expire)
            await asyncio.sleep(min(_EXPIRY_SECONDS, max(1.0, self._days * 8640)))

    def _expire(self) -> None:
        with self._database.write() as connection:
            expire_complaints(connection, time.time() - self._days * 86400)
