"""Turning model format 1 into format 2.

Format 1 stored each object as its class's name, its parameters and its fitted attributes, under the Python names that
they had in version 0.1. Those names live on only here. The result is checked like any other file of format 2.
"""

from typing import Any

import numpy as np

from emonb import features

Node = dict[str, Any]
Widths = dict[str, int]


def migrate(description: Node, arrays: Node) -> tuple[Node, Node]:
    """Return the description and the tree of arrays in format 2, given those of format 1."""
    contents = _unpack(description["contents"], arrays)
    old = contents["system"]
    name, convert = {
        "Acoustic": ("acoustic", _acoustic),
        "Thesis": ("thesis", _thesis),
        "LateHMM": ("late-hmm", _late),
    }[old["type"]]
    representation, head, widths = convert(old["fitted"])
    sets = [
        # Format 1 did not record the version of a user's own set.
        {"name": name, "version": "1" if features.is_built_in(name) else None, "width": width}
        for name, width in widths.items()
    ]
    parameters = {key: value for key, value in old["parameters"].items() if key != "sets"}
    parameters |= {"robust": False} if name == "acoustic" else {}
    description = {"emonb": 2, "written_by": "0.1.0", "system": name, "parameters": parameters}
    description |= {"classes": contents["classes"], "feature_sets": sets}
    # These models learnt from the background too, and score up to ten points lower if it is cut out.
    description["hearing"] = {"any_sound": False, "keep_background": True}
    recordings = {
        "digests": np.array([], "S"),
        "sizes": np.array([], int),
        "folders": np.array(contents["folders"], "S"),
    }
    return description, {"representation": representation, "head": head, "recordings": recordings}


def _unpack(value: Any, arrays: Node) -> Any:
    if isinstance(value, list):
        return [_unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    return {key: _unpack(item, arrays) for key, item in value.get("items", value).items()}


def _hmms(models: list[Node]) -> Node:
    names = {
        "start": "startprob_",
        "transitions": "transmat_",
        "weights": "weights_",
        "means": "means_",
        "variances": "covars_",
    }
    return {new: np.array([model["fitted"][old] for model in models]) for new, old in names.items()}


def _acoustic(fitted: Node) -> tuple[Node, Node, Widths]:
    shares, embedding = fitted["embedding_"]["parameters"]["shares"], fitted["embedding_"]["fitted"]
    sets, widths = {}, {}
    for name, (mean, deviation) in embedding["scalers_"].items():
        sets[name] = {"mean": mean, "deviation": deviation, "share": np.array(shares[name] / sum(shares.values()))}
        widths[name] = len(mean)
        if mixture := embedding["mixtures_"].get(name):
            sets[name]["mixture"] = _hmms([mixture])
            widths[name] = mixture["fitted"]["means_"].shape[-1] // 2
    support = fitted["support_"]["parameters"]
    head = {
        "support": support["x"],
        "voice": support["speaker"],
        "trust": fitted["trust_"][:-1],
        "seen": fitted["seen_"],
    }
    for name, regression in fitted["heads_"].items():
        head[name] = {key: np.asarray(regression[key]) for key in ("width", "weights", "offsets")}
    channels = {"directions": support["x"][:0], "weights": support["x"][:0], "doubt": np.array(0.0)}  # No filter.
    speakers = {"speakers": fitted["speakers_"], "voices": fitted["voices_"][:-1]}
    return {"sets": sets, "channels": channels} | speakers, head, widths


def _thesis(fitted: Node) -> tuple[Node, Node, Widths]:
    representation, svms, widths = {}, {}, {}
    for name, (mean, scale) in fitted["scalers_"].items():
        representation[name], widths[name] = {"mean": mean, "scale": scale}, len(mean)
        if aligner := fitted["aligners_"].get(name):
            hmms = _hmms(aligner["fitted"]["models_"])
            representation[name]["aligner"] = {"hmms": hmms, "offsets": aligner["fitted"]["offsets_"]}
            widths[name] = hmms["means"].shape[-1]
        svm = fitted["svms_"][name]
        names = {"support": "support_vectors_", "coefficients": "dual_coef_", "biases": "intercept_", "seen": "seen_"}
        svms[name] = {new: svm["fitted"][old] for new, old in names.items()}
        svms[name] |= {key: np.array(svm["parameters"][key], float) for key in ("gamma", "slope")}
    return representation, {"weights": fitted["weights_"], "svms": svms}, widths


def _late(fitted: Node) -> tuple[Node, Node, Widths]:
    representation = {name: {"mean": mean, "matrix": matrix} for name, (mean, matrix) in fitted["projections_"].items()}
    hmms = {name: _hmms(models) for name, models in fitted["models_"].items()}
    widths = {name: len(own["mean"]) for name, own in representation.items()}
    return representation, {"weights": fitted["weights_"], "seen": fitted["seen_"], "hmms": hmms}, widths
