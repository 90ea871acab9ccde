"""Every layer shares these words and limits."""

from typing import Literal

Verdict = Literal["ALLOW", "WARN", "BLOCK"]
Reason = Literal["whitelist", "blacklist", "default", "feed", "local", "model", "continued"]
Mode = Literal["enforce", "monitor-model", "monitor"]

#: These run from mildest to strictest.
VERDICTS: tuple[Verdict, ...] = ("ALLOW", "WARN", "BLOCK")
REASONS: tuple[Reason, ...] = ("whitelist", "blacklist", "default", "feed", "local", "model", "continued")
MODES: tuple[Mode, ...] = ("enforce", "monitor-model", "monitor")

#: The shipped model scores these, in this order, and so did every model of the first format.
STANDARD_CATEGORIES = ("phishing", "malware", "adult", "gambling")

DEFAULT_BLOCK = 0.85
DEFAULT_WARN = 0.60

MAX_MODEL_CATEGORIES = 16
MAX_URL_BYTES = 64 * 2**10
MAX_BODY_BYTES = 16 * 2**20
MAX_BATCH_ITEMS = 10_000
MAX_POLICY_BYTES = 4 * 2**20
MAX_LIST_ENTRIES = 20_000_000
MAX_FEED_BYTES = 2**30
