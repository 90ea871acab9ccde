from typing import NamedTuple

import pytest

from verdictd.base.tuples import quick_constructor


class Point(NamedTuple):
    x: int
    y: int = 0


def test_a_quick_constructor_makes_what_the_class_makes():
    made = quick_constructor(Point, "x y")((1, 2))
    assert (type(made), made) == (Point, Point(x=1, y=2))


@pytest.mark.parametrize("fields", ["x", "y x", "x y z"])
def test_a_field_that_was_added_moved_or_removed_fails_at_once(fields):
    with pytest.raises(TypeError, match="Point has the fields `x y`"):
        quick_constructor(Point, fields)
