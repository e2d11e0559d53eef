"""The registry of feature sets. Each is a pure function of one clip's :class:`~emonb.features.analysis.Analysis`.

A name may carry one setting after a colon: ``ltms_b:250`` has frames of 250 ms, and
``encoder:openai/whisper-tiny`` names its model.
"""

import importlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emonb._runtime import cache
from emonb.core import Array, EmonbError

# Each module's sets, with their versions. Modules are named and not imported, so that cached features need none.
# Model files record the version. Raise it whenever a set's values change; a test holds each version to its values.
_BUILT_IN = {
    "spectral": {
        "mfcc": 1,
        "delta_mfcc": 1,
        "modulation_spectrum": 1,
        "plp": 1,
        "mfcc12": 1,
        "phase": 1,
        "fingerprint": 2,
    },
    "prosody": {"f0": 2, "energy": 2, "periodicity": 2},
    "lf": {"voice_quality": 3},
    "phonation": {"phonation": 3},
    "avec": {"avec": 2},
    "teager": {"teo": 2},
    "ltms": {"ltms_a": 2, "ltms_b": 1},
    "acoustic": {"spectrum": 2, "cepstrum": 2, "timbre": 2, "melody": 2, "texture": 1, "coupling": 2, "trajectory": 2},
    "pretrained": {"encoder": 1},
    "phonetics": {"phonetics": 1},
}
# Three digits are far finer than these sets vary, and halve the cache. Some columns of `melody` need more.
_ROUNDED = ("spectrum", "cepstrum", "timbre", "texture", "coupling", "trajectory")
_MODULES = {name: module for module, versions in _BUILT_IN.items() for name in versions}
_DEFAULT_SETTINGS = {"ltms_a": "600", "ltms_b": "600", "encoder": "openai/whisper-small"}

SYSTEM_SETS = {
    "acoustic": tuple(_BUILT_IN["acoustic"]),
    "pretrained": (*_BUILT_IN["acoustic"], "encoder:" + _DEFAULT_SETTINGS["encoder"]),
    "thesis": ("mfcc", "delta_mfcc", "modulation_spectrum", "f0", "voice_quality", "energy", "plp", "periodicity"),
    "late-hmm": ("phonation", "avec", "mfcc12", "teo", "ltms_b:600"),
}
"""The sets that each of our systems uses unless told otherwise."""


@dataclass(frozen=True)
class FeatureSet:
    """A named function of a clip."""

    name: str
    version: str | None
    """What a model file records. Without one, the set is not cached."""
    code: str
    """A hash of all else that the values depend on, for the cache."""
    function: Callable[[Any], Array] | None = None
    """A user's own. Ours are found by name."""
    settings: tuple[Any, ...] = ()
    columns: tuple[str, ...] = ()
    """The names of a user's own columns."""
    batched: bool = False
    """Whether the function takes a list of clips, as an encoder is faster on several at once."""

    def __call__(self, clip: Any) -> Array:
        """Return float32 ``(dims,)`` or ``(frames, dims)`` for one :class:`~emonb.features.analysis.Analysis`."""
        return self.of_each([clip])[0]

    def of_each(self, clips: Sequence[Any]) -> list[Array]:
        """Return the values of several clips."""
        base = family(self.name)
        function = self.function or getattr(importlib.import_module(f"{__name__}.{_MODULES[base]}"), base)
        found = function(clips, *self.settings) if self.batched else [function(c, *self.settings) for c in clips]
        precision = np.float16 if base in _ROUNDED else np.float32
        found = [np.ascontiguousarray(values, precision).astype(np.float32, copy=False) for values in found]
        if any(values.ndim > 2 or not values.size or not np.isfinite(values).all() for values in found):
            raise EmonbError(f"The feature set {self.name!r} must return finite (dims,) or (frames, dims) values.")
        return found


_ADDED: dict[str, FeatureSet] = {}


def register(
    name: str, function: Callable[[Any], Array], *, version: str | None = None, columns: Sequence[str] = ()
) -> None:
    """Add a feature set.

    Parameters
    ----------
    name : str
        Letters, digits and underscores.
    function : callable
        From an :class:`~emonb.features.analysis.Analysis` to an array ``(dims,)`` or ``(frames, dims)``.
    version : str, optional
        Change it whenever the function changes. Results are cached only if there is one, and a model refuses to
        predict with another version than it was trained on.
    columns : sequence of str, optional
        What each dimension measures, for :func:`emonb.features.naming.columns`. By default they are numbered.
    """
    if name in _MODULES or not name.isidentifier():
        raise EmonbError(f"A new feature set needs an unused name of letters, digits and underscores, not {name!r}.")
    version = str(version) if version else None
    _ADDED[name] = FeatureSet(name, version, cache.analysis_digest(), function, columns=tuple(columns))


def names() -> list[str]:
    """Return the names of all feature sets."""
    return [*_MODULES, *_ADDED]


def family(name: str) -> str:
    """Return a set's ``name`` without its setting.

    >>> family("ltms_b:250")
    'ltms_b'
    """
    return name.partition(":")[0]


def public_name(name: str) -> str:
    """Return a set's ``name`` for a page that may be published: an encoder's folder goes without its path."""
    base, _, setting = name.partition(":")
    return f"{base}:{Path(setting).name}" if Path(setting).is_absolute() else name


def is_built_in(name: str) -> bool:
    """Say whether the set of this ``name`` comes with emonb."""
    return family(name) in _MODULES


def is_copied(name: str) -> bool:
    """Say whether the set of this ``name`` is measured on degraded copies unless the caller says otherwise."""
    return family(name) in map(family, SYSTEM_SETS["pretrained"])


def lookup(name: str) -> FeatureSet:
    """Return the set of this ``name``, with its setting checked."""
    if name in _ADDED:
        return _ADDED[name]
    base, _, setting = name.partition(":")
    if base not in _MODULES or (setting and base not in _DEFAULT_SETTINGS):
        raise EmonbError(f"There is no feature set {name!r}. Choose from: {', '.join(names())}; or register it.")
    version, setting = str(_BUILT_IN[_MODULES[base]][base]), setting or _DEFAULT_SETTINGS.get(base, "")
    if base == "encoder":
        files = sorted(Path(setting).iterdir()) if Path(setting).is_dir() else []
        stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        code = cache.code_digest("features/pretrained.py") + repr(stamps)
        return FeatureSet(name, version, code, settings=(setting,), batched=True)
    if setting and not (re.fullmatch(r"[0-9]{3}", setting) and 250 <= int(setting) <= 900):
        raise EmonbError(f"The frames of {base} last 250 to 900 ms, not {setting}.")
    return FeatureSet(name, version, cache.analysis_digest(), settings=(int(setting),) if setting else ())


def choose(sets: Sequence[str], encoder: str | None = None) -> tuple[str, ...]:
    """Return the names ``sets``, checked and once each; ``encoder`` names another model or its folder."""
    chosen = tuple(dict.fromkeys(lookup(name).name for name in sets))
    if encoder is None:
        return chosen
    if "encoder" not in map(family, chosen):
        raise EmonbError("An encoder is only used by --system pretrained. Add that, or drop --encoder.")
    model = Path(encoder).resolve() if Path(encoder).is_dir() else encoder
    return tuple(f"encoder:{model}" if family(name) == "encoder" else name for name in chosen)
