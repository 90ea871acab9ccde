"""This module saves and loads a model as one checked safetensors file, and converts the first format.

The weights stay in the mapped file, so all workers share one copy. Replace a file that is in use by renaming
another over it, as `save_model` does.
"""

import json
import mmap
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from verdictd.base.errors import UserError
from verdictd.base.files import open_regular, replacing
from verdictd.base.vocabulary import MAX_MODEL_CATEGORIES, STANDARD_CATEGORIES
from verdictd.model.network import LAST_KEY, Weights
from verdictd.model.scorer import Model, ModelInfo

SHIPPED = Path(__file__).with_name("shipped.safetensors")
#: A change to the tensors, or to how `parts` reads a URL, needs a new number.
FORMAT = 2

_KEY = "verdictd"
_MAX_HEADER_BYTES = 2**24
_TYPES = {"U8": "u1", "U64": "<u8", "F32": "<f4", "F64": "<f8"}


class ModelError(UserError):
    """The file is no model that this release can use."""


def save_model(model: Model, path: Path) -> None:
    about = {
        "format": FORMAT,
        "checksum": _checksum(model, model.categories, model.everyday_sites),
        "info": asdict(model.info),
        "categories": model.categories,
        "suffixes": model.suffixes,
        "everyday_sites": model.everyday_sites,
    }
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in model.weights._asdict().items()}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, {_KEY: json.dumps(about, separators=(",", ":"))}))


def load_model(path: Path) -> Model:
    try:
        with open_regular(path) as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return _read(data, path)
    except OSError as error:
        raise ModelError(f"can't read the model {path}: {error.strerror}") from None
    except ModelError:
        raise
    except Exception:  # whatever a file holds, it is only refused
        raise ModelError(f"{path} is not a verdictd model, or is damaged or cut off") from None


def _read(data: mmap.mmap, path: Path) -> Model:
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : min(start, _MAX_HEADER_BYTES)])
    about = json.loads(header.pop("__metadata__")[_KEY])
    if about["format"] not in (1, FORMAT):
        raise ModelError(f"{path} is a model of format {about['format']!r}; this release reads 1 and 2")
    tensors = {name: _tensor(memoryview(data)[start:], entry) for name, entry in header.items()}
    if about["format"] == 1:
        categories, everyday, checked = STANDARD_CATEGORIES, (), []
        tensors["gradient_sums"] = tensors.pop("firmness")
    else:
        categories, everyday = tuple(about["categories"]), tuple(about["everyday_sites"])
        checked = [categories, everyday]
    model = Model(ModelInfo(**about["info"]), categories, about["suffixes"], Weights(**tensors), everyday)
    if _checksum(model, *checked) != about["checksum"] or not _is_sound(model):
        raise ModelError(f"{path} is damaged: its weights don't match its checksum or each other")
    return model


def _tensor(data: memoryview, entry: dict[str, Any]) -> NDArray[Any]:
    first, last = entry["data_offsets"]
    if last > len(data):
        raise ValueError
    return np.frombuffer(data[first:last], _TYPES[entry["dtype"]]).reshape(entry["shape"])


def _checksum(model: Model, *more: object) -> str:
    layout = [(tensor.dtype.str, tensor.shape) for tensor in model.weights]
    return xxh3_64_hexdigest(json.dumps([model.version, asdict(model.info), layout, *more]).encode())


def _is_sound(model: Model) -> bool:
    """Returns whether every URL will get a score. A checksum only shows that nothing has changed."""
    weights, categories = model.weights, len(model.categories)
    (rows, width), (suffixes, units), sites = (
        weights.table.shape,
        weights.suffix.shape,
        len(weights.site_keys),
    )
    expected = [
        ("u1", (rows, width)),
        ("u1", (rows,)),
        ("f4", (width,)),
        ("f4", (3, width, units)),
        ("f4", (suffixes, units)),
        ("f4", (units, categories)),
        ("u8", (sites,)),
        ("f4", (sites, categories)),
        ("f8", (categories,)),
        ("f8", (2, categories)),
    ]
    return bool(
        [(tensor.dtype.str[1:], tensor.shape) for tensor in weights] == expected
        and 0 < len({name.lower() for name in model.categories if name.isprintable()}) == categories
        and categories <= MAX_MODEL_CATEGORIES
        and rows.bit_count() == 1
        and width % 4 == 0
        and max(model.suffixes.values(), default=0) < suffixes
        and weights.site_keys[-1] == LAST_KEY
        and all(np.isfinite(tensor).all() for tensor in weights if tensor.dtype.kind == "f")
        and (weights.scale[0] > 0).all()
        and (weights.scale[1] < 0).all()
    )
