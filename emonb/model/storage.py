"""Model files, in format 5: a zip of named arrays, and ``model.json``, which :data:`SCHEMA` describes.

The arrays lie under ``representation/``, ``head/`` and ``recordings/``. Each representation and head names its own in
``arrays`` and checks them when it is read. There is no pickle, and no name that follows from a Python attribute's.
"""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import fastjsonschema
import numpy as np

from emonb import __version__
from emonb._runtime import archive
from emonb._runtime.files import replacing
from emonb.core import EmonbError
from emonb.measuring import Hearing
from emonb.model import format1
from emonb.model.fitted import Fitted
from emonb.model.provenance import SOUND_BITS, Recordings, TrainedSet

FORMAT = 5
Parts = tuple[Fitted, list[str], list[TrainedSet], Recordings, Hearing]


def _exactly(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_FEATURE_SET = _exactly(name=_TEXT, version={"type": ["string", "null"]}, width={"type": "integer", "minimum": 1})
SCHEMA = _exactly(
    emonb={"const": FORMAT},
    written_by=_TEXT,
    system=_TEXT,
    parameters={"type": "object"},
    classes={"type": "array", "items": _TEXT, "minItems": 1, "uniqueItems": True},
    feature_sets={"type": "array", "items": _FEATURE_SET, "minItems": 1},
    hearing=_exactly(
        any_sound=_FLAG,
        keep_background=_FLAG,
        loudness={"enum": ["recording", "clip", "rms"]},
        lpc_dtype={"enum": ["float32", "float64"]},
    ),
)
"""Of ``model.json``, as a JSON Schema."""


def save(
    path: Path, fitted: Fitted, classes: list[str], sets: list[TrainedSet], recordings: Recordings, hearing: Hearing
) -> None:
    """Write the parts of a :class:`~emonb.model.Model` to a file, atomically."""
    description = {
        "emonb": FORMAT,
        "written_by": __version__,
        "system": fitted.name,
        "parameters": fitted.parameters,
        "classes": classes,
        "feature_sets": [{"name": s.name, "version": s.version, "width": s.width} for s in sets],
        "hearing": {name: getattr(hearing, name) for name in SCHEMA["properties"]["hearing"]["required"]},
    }
    tree = {
        "representation": fitted.representation.arrays(),
        "head": fitted.head.arrays(),
        "recordings": {
            "digests": np.array(sorted(recordings.digests), dtype="S"),
            "sizes": np.array(sorted(recordings.sizes), dtype=np.int64),
            "folders": np.array(sorted(recordings.folders), dtype="S"),
            "sounds": recordings.sounds,
        },
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as file:
        file.writestr("model.json", json.dumps(description, indent=2, default=_plain))
        archive.write(file, tree)


def _plain(value: Any) -> Any:
    if not isinstance(value, (np.generic, np.ndarray)):
        raise EmonbError(f"A model file holds only numbers, text and lists as parameters, and not {value!r}.")
    return value.tolist()


def load(path: Path) -> Parts:
    """Read the parts of a :class:`~emonb.model.Model` from a file of any format so far."""
    try:
        with zipfile.ZipFile(path) as file:
            description, tree = json.loads(file.read("model.json")), archive.read(file)
        if description["emonb"] > FORMAT:
            raise EmonbError(f"{path} has model format {description['emonb']}, from a newer emonb. Upgrade emonb.")
        if description["emonb"] == 1:
            description, tree = format1.migrate(description, tree)
        if description["emonb"] == 2:
            description |= {"emonb": 3, "hearing": description["hearing"] | {"loudness": "rms"}}
            tree["recordings"]["sounds"] = Recordings().sounds
        if description["emonb"] == 3:  # Format 4 only adds narrower types for two large arrays.
            description["emonb"] = 4
        if description["emonb"] == 4:
            description |= {"emonb": 5, "hearing": description["hearing"] | {"lpc_dtype": "float32"}}
        fastjsonschema.validate(SCHEMA, description)
        return _rebuild(description, archive.Stored(tree))
    except EmonbError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise EmonbError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise EmonbError(
            f"{path} is damaged or not an emonb model ({error}). Copy it again, or train again."
        ) from error


def _rebuild(description: Any, stored: archive.Stored) -> Parts:
    classes = description["classes"]
    sets = [TrainedSet(s["name"], s["version"], s["width"]) for s in description["feature_sets"]]
    widths = {each.name: each.width for each in sets}
    fitted = Fitted.read(description["system"], description["parameters"], stored, widths, classes)
    heard = stored["recordings"]
    digests, folders = (frozenset(heard.array(name, (None,), "S").astype(str)) for name in ("digests", "folders"))
    sizes, sounds = heard.array("sizes", (None,), "i").tolist(), heard.array("sounds", (None, SOUND_BITS // 8), "u")
    recordings = Recordings(digests, frozenset(sizes), folders, sounds.astype(np.uint8))
    return fitted, classes, sets, recordings, Hearing(**description["hearing"])
