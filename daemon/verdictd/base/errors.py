"""These errors carry a message for the user. Commands print it, and routes answer with it."""


class UserError(Exception):
    """Something that was typed, sent or saved can't be used. The message is all that the user sees."""


class LimitError(UserError):
    """An input is past a documented limit, which the message names."""


class DatabaseUnavailableError(UserError):
    """The database is down, locked, full or damaged. A later try may work."""


class EngineError(Exception):
    """Deciding failed by a fault of ours, not of whoever asked."""

    def __init__(self) -> None:
        super().__init__("verdictd failed to decide, by a fault of its own; the daemon's log says why")


class PolicyError(UserError):
    """The message reads `file:line: cause`, with a line for each fault."""
