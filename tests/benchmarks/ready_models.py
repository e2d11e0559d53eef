"""Measure the ready-made models on corpora that they were not trained on, and adaptation, and update the pages."""

import functools
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import record
import soundfile
import soxr
from record import TITLES, table
from studies import SEEDS, study

import emonb
from emonb import audio, budgets, extraction, features, metrics
from emonb.evaluation.conditions import CONDITIONS
from emonb.measuring import Hearing
from emonb.model import shipped
from emonb.systems import ready
from emonb.systems.parts import adapt_groups

MODELS = {"ready": "acoustic", "ready-pretrained": "pretrained"}
NEUTRAL_INDEX = shipped.CLASSES.index("neutral")
STRESS_CLIP_COUNT = {"acoustic": 600, "pretrained": 200}
CORPUS_HEADER = [*TITLES.values(), "Mean"]


@functools.cache
def build_without(corpus_name, system):
    return shipped.build(system, without=corpus_name)


@functools.cache
def select_ready_classes(corpus_name, system):
    """Return the study of a corpus's clips in the classes of the ready-made models."""
    full = study(corpus_name, system)
    columns = [full.corpus.classes.index(name) for name in shipped.CLASSES]
    corpus = replace(full.corpus, classes=shipped.CLASSES, labels=full.corpus.labels[:, columns])
    return replace(full, corpus=corpus).subset(corpus.labelled)


def append_mean(values):
    return [*values, np.mean(values)]


def format_points(fraction):
    return f"{100 * fraction:+.1f}"


def score_zero_shot(corpus_name, system_name):
    system, test = build_without(corpus_name, system_name).system, select_ready_classes(corpus_name, system_name)
    clips, true = system.transform(test.views), test.corpus.crisp
    probabilities = system.decide(clips)
    adapted = adapt_groups(system.head_, clips, probabilities, test.corpus.speakers).outputs
    without_margin = replace(system.head_, margins=0 * system.head_.margins).memberships(clips)
    predicted = probabilities.argmax(axis=1)
    return {
        "Clip by clip": metrics.uar(true, predicted),
        "Without the neutral margin": metrics.uar(true, without_margin.argmax(axis=1)),
        "`--adapt`, with speakers named": metrics.uar(true, adapted.argmax(axis=1)),
        "Mean top probability less accuracy": probabilities.max(axis=1).mean() - np.mean(predicted == true),
    }


def run_zero_shot():
    for model_name, system in MODELS.items():
        scores = [score_zero_shot(name, system) for name in TITLES]
        rows = [[title, *append_mean([corpus_scores[title] for corpus_scores in scores])] for title in scores[0]]
        rows[-1][1:] = [f"{100 * gap:+.0f}" for gap in rows[-1][1:]]
        table(model_name, [f"`{model_name}`", *CORPUS_HEADER], rows)


def load_held_out_speech():
    directory = Path(os.environ["EMONB_DATA"], "meetings")
    meetings = emonb.segment(directory, turns=sorted(directory.glob("*.rttm")))
    calls = shipped.load_ordinary_speech("test")
    return {
        "Bank calls": calls[np.array([clip.columns["corpus"] == "harper-valley" for clip in calls.clips])],
        "Meetings": meetings[np.array([clip.end - clip.start >= 1 for clip in meetings.clips])],
    }


def run_ordinary():
    rows = []
    for title, corpus in load_held_out_speech().items():
        for model_name, system in MODELS.items():
            model = build_without(None, system)
            emotions = np.array([prediction.emotion for prediction in model.predict(corpus) if prediction.answered])
            fractions = [np.mean(emotions == name) for name in model.classes]
            rows.append([f"{title}, `{model_name}`", str(len(emotions)), *fractions])
    table("ordinary", ["Ordinary speech", "Clips", *map(str.capitalize, shipped.CLASSES)], rows)


def measure_recall(system, true, outcomes):
    """A clip that extraction refused counts as an error."""
    usable = np.array([not isinstance(outcome, str) for outcome in outcomes])
    predicted = np.full(len(true), -1)
    predicted[usable] = system.predict_proba(extraction.as_views(system.sets, outcomes)).argmax(axis=1)
    return np.array([np.mean(predicted[true == index] == index) for index in range(len(system.classes_))])


def measure_recall_by_condition(corpus_name, system_name):
    corpus, extractor = select_ready_classes(corpus_name, system_name).corpus, extraction.Extractor()
    corpus, sets = (
        corpus[extractor.sample_rows(corpus, STRESS_CLIP_COUNT[system_name])],
        features.SYSTEM_SETS[system_name],
    )
    outcomes = {"as recorded": extractor.outcomes(corpus.clips, sets, Hearing())}
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.wav") for index in range(len(corpus))]
        for clip, path in zip(corpus.clips, paths):
            soundfile.write(path, 0.8 * soxr.resample(audio.read(clip.path), 16000, 8000), 8000)
        outcomes["resampled to 8 kHz"] = extractor.outcomes(emonb.load(paths).clips, sets, Hearing())
    for name, channel in CONDITIONS.items():
        outcomes[name] = extractor.outcomes(corpus.clips, sets, Hearing(channel=channel))
    system = build_without(corpus_name, system_name).system
    return {name: measure_recall(system, corpus.crisp, found) for name, found in outcomes.items()}


def run_conditions():
    for model_name, system in MODELS.items():
        recalls = [measure_recall_by_condition(name, system) for name in TITLES]
        baseline = np.array([by_condition.pop("as recorded") for by_condition in recalls])
        rows = [["Recall as recorded", *baseline.mean(axis=0), ""]]
        for condition in recalls[0]:
            changes = np.array([by_condition[condition] for by_condition in recalls]) - baseline
            largest = changes.flat[np.abs(changes).argmax()]
            rows.append([f"Change, {condition}", *map(format_points, [*changes.mean(axis=0), largest])])
        header = [f"`{model_name}`", *map(str.capitalize, shipped.CLASSES), "Largest in one corpus"]
        table(f"{model_name} conditions", header, rows)


def run_start():
    rows = []
    for system in MODELS.values():
        few_labels, all_labels = [], []
        for name in TITLES:
            test = select_ready_classes(name, system)
            pair = emonb.make(system, start=build_without(name, system)), emonb.make(system)
            few_labels.append([np.mean([budgets.few_labels(test, s, 2, seed).uar for seed in SEEDS[:2]]) for s in pair])
            all_labels.append([test.run(candidate).uar for candidate in pair])
        for title, uars in (("two labels a class", few_labels), ("all labels", all_labels)):
            cells = ["{:.1f} ({:.1f})".format(*100 * pair) for pair in np.vstack([uars, np.mean(uars, axis=0)])]
            rows.append([f"`{system}`, {title}", *cells])
    table("start", ["`--start ready`", *CORPUS_HEADER], rows)


def simulate_calls(true, speakers, neutral_index):
    """Return, by title, the `(rows, speakers, directories)` of each call of `predict --adapt` in a scenario."""
    class_count, random = true.max() + 1, np.random.default_rng(0)
    classes, speaker_indices = range(class_count), np.unique(speakers, return_inverse=True)[1]
    unnamed, one_directory = np.full(len(true), ""), np.full(len(true), "clips")

    def sample_dominant(class_index, fraction):
        others_ratio = (1 - fraction) / fraction * np.mean(true == class_index) / np.mean(true != class_index)
        return (true == class_index) | (random.random(len(true)) < others_ratio)

    masks = {
        "All classes": [true >= 0],
        "80% neutral": [sample_dominant(neutral_index, 0.8) for _ in range(3)],
        "Only neutral": [true == neutral_index],
        "70% of one class": [sample_dominant(index, 0.7) for index in classes],
        "Two classes": [np.isin(true, [index, (index + 1 + index % 2) % class_count]) for index in classes],
    }
    calls = {}
    for title, variants in masks.items():
        calls[f"{title}, by speaker"] = [(mask, speakers, unnamed) for mask in variants]
        calls[f"{title}, one directory"] = [(mask, unnamed, one_directory) for mask in variants]
    calls["One class a speaker"] = [(true == (speaker_indices + i) % class_count, speakers, unnamed) for i in classes]
    calls["A directory for each class"] = [(true >= 0, unnamed, true.astype(str))]
    calls["A directory for each speaker"] = [(true >= 0, unnamed, speakers)]
    return calls


def measure_adaptation_gains(system, test, neutral_index):
    """Return the change in UAR by scenario. The calls of a scenario are pooled."""
    clips, true = system.transform(test.views), test.corpus.crisp
    probabilities, gains = system.decide(clips), {}
    for title, calls in simulate_calls(true, test.corpus.speakers, neutral_index).items():
        labels, before, after = [], [], []
        for mask, speakers, directories in calls:
            adapted = adapt_groups(system.head_, clips[mask], probabilities[mask], speakers[mask], directories[mask])
            labels += true[mask].tolist()
            before += probabilities[mask].argmax(axis=1).tolist()
            after += adapted.outputs.argmax(axis=1).tolist()
        gains[title] = metrics.uar(np.array(labels), np.array(after)) - metrics.uar(np.array(labels), np.array(before))
    return gains


def measure_trained_adaptation_gains(corpus_name):
    """Train `acoustic` on a random two thirds of the speakers, and adapt it to the others."""
    full = study(corpus_name)
    speakers = np.random.default_rng(0).permutation(np.unique(full.corpus.speakers))
    train_mask = np.isin(full.corpus.speakers, speakers[len(speakers) // 3 :])
    system = emonb.make().fit(full.views[train_mask], full.corpus.labels[train_mask])
    return measure_adaptation_gains(system, full.subset(~train_mask), full.corpus.classes.index("neutral"))


def run_adaptation():
    gains = {
        model_name: [
            measure_adaptation_gains(
                build_without(name, system).system, select_ready_classes(name, system), NEUTRAL_INDEX
            )
            for name in TITLES
        ]
        for model_name, system in MODELS.items()
    }
    gains["acoustic"] = [measure_trained_adaptation_gains(name) for name in TITLES]
    rows = []
    for title in gains["acoustic"][0]:
        by_model = [[corpus_gains[title] for corpus_gains in model_gains] for model_gains in gains.values()]
        rows.append([title, *(format_points(reduce(values)) for values in by_model for reduce in (np.mean, min))])
    header = [title for name in gains for title in (f"`{name}`", "Worst corpus")]
    table("adaptation", ["Change in UAR", *header], rows)


def score_margins(system_name, margins):
    """Return, for each margin, the mean share of held-out ordinary speech called neutral, and the zero-shot UAR."""

    def predict_with_margins(system, views):
        scores = system.transform(views).scores[:, : len(shipped.CLASSES)]
        return [(scores + margin * np.eye(len(shipped.CLASSES))[NEUTRAL_INDEX]).argmax(axis=1) for margin in margins]

    uars, neutral_fractions, system = [], [], build_without(None, system_name).system
    for name in TITLES:
        test = select_ready_classes(name, system_name)
        predictions = predict_with_margins(build_without(name, system_name).system, test.views)
        uars.append([metrics.uar(test.corpus.crisp, predicted) for predicted in predictions])
    for corpus in load_held_out_speech().values():
        predictions = predict_with_margins(system, emonb.extract(corpus, system.sets, copies=())[1])
        neutral_fractions.append(np.mean(np.equal(predictions, NEUTRAL_INDEX), axis=1))
    return {"called_neutral": 100 * np.mean(neutral_fractions, axis=0), "uar": 100 * np.mean(uars, axis=0)}


def run_trade_off():
    """Write the curves that the chapter on transfer draws."""
    margins, curves = np.arange(0, 31) / 100, []
    negligible_weights = {"ORDINARY_WEIGHT": 1e-9, "AUGMENTATION_WEIGHTS": (sum(ready.AUGMENTATION_WEIGHTS), 1e-9)}
    for training, constants in (("with ordinary speech", {}), ("without it", negligible_weights)):
        with mock.patch.dict(vars(ready), constants):
            for model_name, system in MODELS.items():
                columns = {"model": model_name, "training": training, "margin": margins}
                columns["is_default"] = np.isclose(margins, ready.NEUTRAL_MARGIN) & (not constants)
                curves.append(pd.DataFrame(columns | score_margins(system, margins)))
        build_without.cache_clear()
    pd.concat(curves).round(2).to_csv(record.ROOT / "book/_static/neutral-margin.csv", index=False)


if __name__ == "__main__":
    record.main(__doc__, globals())
