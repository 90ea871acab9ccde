import pickle
import random
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from tests.support.labelled import small_model
from verdictd.model import artefact
from verdictd.model.artefact import SHIPPED, ModelError, load_model, save_model
from verdictd.urls.canonical import parse_url


@pytest.fixture
def path(tmp_path):
    return small_model(tmp_path)[0]


def test_a_saved_model_is_the_same_and_is_used_in_place(path, tmp_path):
    model, urls = load_model(path), [parse_url("casino-night.example/a")]
    save_model(replace(model, info=replace(model.info, notes="né\n")), tmp_path / "again")
    again = load_model(tmp_path / "again")
    assert (again.version, again.info.notes) == (model.version, "né\n")
    assert (again.score(urls) == model.score(urls)).all()
    assert re.fullmatch("[0-9a-f]{12}", model.version)
    assert not any(tensor.flags.owndata or tensor.flags.writeable for tensor in model.weights)
    assert safetensors.numpy.load_file(path).keys() == set(model.weights._fields)


def test_a_model_in_use_outlives_its_replacement(path):
    model, urls = load_model(path), [parse_url("casino-night.example")]
    before = model.score(urls)
    save_model(load_model(SHIPPED), path)
    assert (model.score(urls) == before).all()


def test_damage_anywhere_is_refused(path):
    whole, chance = path.read_bytes(), random.Random(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    places = [*range(8), *chance.sample(range(300), 30), *chance.sample(range(header - 600, header), 60)]
    for place in places + chance.sample(range(len(whole)), 40):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            path.write_bytes(damaged)
            with pytest.raises(ModelError):
                load_model(path)


@pytest.mark.parametrize(
    "content",
    [
        b"url,label\n",
        pickle.dumps({}),
        safetensors.numpy.save({"table": np.zeros(4)}),
        b"\2" + bytes(7) + b"[]",
    ],
    ids=["text", "pickle", "other tensors", "other header"],
)
def test_foreign_files(tmp_path, content):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ModelError, match="is not a verdictd model"):
        load_model(tmp_path / "model")


def test_missing_files_and_folders(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(ModelError, match="can't read the model"):
            load_model(path)


def test_a_later_format_is_named(path, monkeypatch):
    with monkeypatch.context() as later:
        model = load_model(path)
        later.setattr(artefact, "FORMAT", 3)
        save_model(model, path)
    with pytest.raises(ModelError, match="format 3; this release reads 1 and 2"):
        load_model(path)


@pytest.mark.parametrize("change", [lambda tensor: tensor * np.nan, lambda tensor: tensor[1:]])
def test_weights_that_could_not_score_are_refused(path, change):
    model = load_model(path)
    save_model(replace(model, weights=model.weights._replace(output=change(model.weights.output))), path)
    with pytest.raises(ModelError, match="damaged"):
        load_model(path)


def test_a_file_names_its_categories(path):
    model, names = load_model(path), ("vaping", "games", "adult", "cheating")
    save_model(replace(model, categories=names), path)
    assert load_model(path).categories == names
    path.write_bytes(path.read_bytes().replace(b"vaping", b"baking"))
    with pytest.raises(ModelError, match="damaged"):
        load_model(path)
    for wrong in (names[:3], (*names[:3], "games"), (*names[:3], "a\nb")):
        save_model(replace(model, categories=wrong), path)
        with pytest.raises(ModelError, match="damaged"):
            load_model(path)


def test_loading_needs_no_training_library():
    script = "import sys; from verdictd.model.artefact import *; load_model(SHIPPED); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"scipy", "sklearn", "publicsuffixlist"} & set(loaded.stdout.split())
