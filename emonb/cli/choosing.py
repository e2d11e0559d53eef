"""From a command's options to the systems that it will use."""

import json
from argparse import Namespace
from typing import Any

import emonb
from emonb import features
from emonb.core import EmonbError


def pairs(arguments: Namespace) -> dict[str, str]:
    """Return the values of ``-p``, by name."""
    found = [text.partition("=") for text in arguments.parameters]
    names = [name.strip() for name, _, _ in found]
    if not all(sign for _, sign, _ in found) or len(set(names)) < len(names):
        raise EmonbError("Write each parameter once, as -p NAME=VALUE.")
    return {name: value for name, (_, _, value) in zip(names, found)}


def sets(arguments: Namespace, name: str, *, encoded: bool = True) -> tuple[str, ...]:
    """Return the feature sets of the system with this ``name``. Only if it is ``encoded`` does ``--encoder`` count."""
    named = arguments.sets and [each.strip() for each in arguments.sets.split(",")]
    # Our systems' sets are known without importing them, which `features` has no other need to do.
    own = features.SYSTEM_SETS.get(name) or emonb.make(name).sets
    return features.choose(named or own, arguments.encoder if encoded else None)


def system(arguments: Namespace) -> Any:
    """Return the one system of a command."""
    return _make(arguments, [arguments.system])[arguments.system]


def systems(arguments: Namespace) -> dict[str, Any]:
    """Return the systems to evaluate, by name."""
    names = [name.strip() for text in arguments.system or ["acoustic"] for name in text.split(",")]
    if len(set(names)) < len(names):
        raise EmonbError("Name each --system once. To compare two settings of one, use emonb.compare in Python.")
    return _make(arguments, names)


def _make(arguments: Namespace, names: list[str]) -> dict[str, Any]:
    """Give each option to the systems that have it. One that none has goes to all, and so is refused."""
    wanted = {name: _literal(text) for name, text in pairs(arguments).items()}
    wanted |= {name: value for name in ("adapt", "start") if (value := getattr(arguments, name, None))}
    known = {name: emonb.make(name).get_params() for name in names}
    made = {}
    for name in names:
        own = {key: v for key, v in wanted.items() if key in known[name] or not any(key in k for k in known.values())}
        if arguments.start and "start" in own:
            own["start"] = emonb.Model.load(arguments.start, system=name)
        encoded = name == "pretrained" or "pretrained" not in names
        made[name] = emonb.make(name, sets=sets(arguments, name, encoded=encoded), **own)
    return made


def _literal(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text
