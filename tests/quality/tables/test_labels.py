import random

from verdictd.quality.maths.labels import LabelledVerdict
from verdictd.quality.tables.labels import change_counts, count_labels

OUTCOME = LabelledVerdict("benign", "counted", "ALLOW", "", "model", "", "m")


def test_any_period_adds_up_to_its_minutes(database):
    dice = random.Random(0)
    minutes = {dice.randrange(5 * 1440): dice.randint(1, 9) for _ in range(1500)}
    with database.write() as connection:
        change_counts(connection, {(minute, OUTCOME): n for minute, n in minutes.items()})
        for _ in range(100):
            first, last = sorted(dice.randrange(0, 5 * 1440, dice.choice([1, 60, 1440])) for _ in range(2))
            expected = sum(n for minute, n in minutes.items() if first <= minute < last)
            assert count_labels(connection, first * 60 + 59, last * 60)[OUTCOME] == expected
