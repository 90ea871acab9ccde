"""This is the one short cut for making named tuples, for those that are made once for every URL."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T", bound=NamedTuple)


def quick_constructor(kind: type[T], fields: str) -> Callable[[tuple[Any, ...]], T]:
    """Returns a function that makes a `kind` from a tuple of all its values, in half the usual time.

    That function checks nothing, so its user names the fields that it fills, and a change to them fails here.
    """
    if tuple(fields.split()) != kind._fields:
        raise TypeError(f"{kind.__name__} has the fields `{' '.join(kind._fields)}`, not `{fields}`")
    return partial(tuple.__new__, kind)
