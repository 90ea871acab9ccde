import json

from verdictd.training.scorecard import Scorecard


def test_a_scorecard_of_format_1_has_the_standard_classes():
    confusion = [[9, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [3, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
    stored = {"format": 1, "model": "m", "at": 1, "data_name": "a.csv", "fingerprint": "f", "microseconds": 2}
    card = Scorecard.from_json(json.dumps(stored | {"confusion": confusion}))
    assert card.figures()["recall"] == {"phishing": 1, "malware": 1, "adult": 0.25, "gambling": 1}


def test_a_scorecard_keeps_its_own_classes():
    card = Scorecard("m", 1, "a.csv", "f", ("benign", "vaping"), [[9, 1], [0, 3]], 2)
    assert Scorecard.from_json(card.to_json()) == card
    assert card.figures()["precision"] == {"vaping": 0.75}
