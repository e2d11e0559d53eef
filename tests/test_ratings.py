"""Ratings: reading them, agreeing on them, learning them, and asking for them."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import krippendorff
import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import is_regressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score
from test_interviews import interview

import emonb
from emonb import EmonbError, active, agreement, audio, metrics
from emonb.labelling import Labelling
from emonb.notebook.widget import Labeller
from emonb.systems.acoustic import ridge, training

SCALES = ["arousal", "valence"]


def load(tmp_path, text, **options):
    (tmp_path / "m.csv").write_text(text, encoding="utf-8")
    return emonb.load(tmp_path / "m.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "file,rater,arousal,valence\na,1,4,-2\na,2,5,\nb,1,1.5,NA\nc,,,",
        "File;Annotator ID;Arousal;Valence\na;1;4;\na;1;;−2\na;2;5,0;\nb;1;1,5;\nc;;;",
        "file,arousal_by:1,arousal_by:2,valence_by:1\na,4,5,-2\nb,1.5,,\nc,,,",
        "file,arousal 1,arousal.2,valence_1,arousal_sd,arousal\na,4,5,-2,0.7,4.5\nb,1.5,,,,1.5\nc,,,,,",
    ],
)
def test_raters_in_rows_or_in_columns_give_the_same_corpus(text, tmp_path, run):
    corpus = load(tmp_path, text, ratings="Arousal, valence")
    assert run("export", tmp_path / "m.csv", "--ratings", "arousal,valence", "-o", tmp_path / "all.csv")[0] == 0
    for each in (corpus, emonb.load(tmp_path / "all.csv", ratings=SCALES)):
        np.testing.assert_array_equal(each.ratings, [[4.5, -2], [1.5, np.nan], [np.nan, np.nan]])
        assert each.clips[0].votes == {"1": {"arousal": 4, "valence": -2}, "2": {"arousal": 5}}


def column(values, name="arousal"):
    return f"file,{name}\n" + "".join(f"{i}.wav,{value}\n" for i, value in enumerate(values))


@pytest.mark.parametrize(
    "text, options, message",
    [
        (column([1, "high"]), {"ratings": "arousal"}, "row 3: arousal is 'high'"),
        (column([1, 2]), {"ratings": "arousel"}, "Did you mean 'arousal'"),
        (column([1, 2, 3, 4, 5] * 5 + [999]), {"ratings": "arousal"}, "row 27: arousal is 999"),
        ("file,arousal\na,1\na,2", {"ratings": "arousal"}, "row 3: row 2 labels this clip otherwise"),
        (column([1, 2]), {"ratings": "arousal", "target": "arousal"}, "not both"),
        (column(range(87)), {"target": "arousal"}, "87 different numbers.*--ratings arousal"),
    ],
)
def test_bad_ratings_name_the_row_and_the_remedy(text, options, message, tmp_path):
    with pytest.raises(EmonbError, match=message):
        load(tmp_path, text, **options)


def test_ratings_in_the_column_of_labels_stop_training_and_nothing_else(tmp_path):
    corpus = load(tmp_path, column(range(5, 100, 8), "label"))
    with pytest.raises(EmonbError, match="12 different numbers.*--ratings"):
        emonb.train(corpus)
    with pytest.raises(EmonbError, match="has no ratings"):
        emonb.train(corpus, emonb.make().for_ratings())


def test_a_short_scale_as_a_target_is_still_classes_and_says_so(tmp_path, capsys):
    assert load(tmp_path, column([1, 2, 3, 4, 5]), target="arousal").classes == tuple("12345")
    assert "--ratings arousal" in capsys.readouterr().err
    assert load(tmp_path, column([1.5, 4.5]), target="arousal").classes == ("high", "low")


@given(st.integers(0, 999))
def test_scores_and_their_jackknife_equal_the_textbook(seed):
    random = np.random.default_rng(seed)
    true, groups = random.normal(50, 10, 30), np.arange(30) % 5
    predicted = 0.5 * true + random.normal(20, 5, 30)

    def lin(x, y):
        return 2 * np.cov(x, y, ddof=0)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)

    terms = metrics.sums(np.append(true, np.nan), np.append(predicted, 7))
    assert metrics.pearson(terms.sum(axis=0)) == pytest.approx(stats.pearsonr(true, predicted)[0])
    left_out = [lin(true[groups != g], predicted[groups != g]) for g in range(5)]
    expected = lin(true, predicted), stats.t.ppf(0.975, 4) * np.sqrt(4 * np.var(left_out))
    assert metrics.jackknife(metrics.ccc, terms, np.append(groups, 0)) == pytest.approx(expected)


@given(st.integers(0, 999))
def test_alpha_equals_the_krippendorff_package(seed):
    random = np.random.default_rng(seed)
    table = (random.integers(4, size=12) + random.integers(2, size=(4, 12))).astype(float)
    table[2:][random.random((2, 12)) < 0.4] = np.nan
    rater, clip = np.nonzero(np.isfinite(table))
    counts = (table[:, :, None] == np.arange(5)).sum(axis=0)
    assert agreement.interval_alpha(clip, table[rater, clip]) == pytest.approx(krippendorff.alpha(table))
    assert agreement.nominal_alpha(counts) == pytest.approx(krippendorff.alpha(table, level_of_measurement="nominal"))


def test_check_finds_the_rater_who_is_out_of_line(own_rows, write_manifest, run):
    rows = [
        row | {"rater": rater, "arousal": sign * (i % 3) + offset, "emotion": "ab"[(i + (sign < 0)) % 2]}
        for i, row in enumerate(own_rows[:6])
        for rater, sign, offset in (("ana", 1, 0), ("bo", 1, 0), ("cem", 1, 3), ("dee", -1, 2))
    ]
    rated = run("check", write_manifest(rows), "--ratings", "arousal")[1]
    assert "cem against the rest: r 1.00, mean difference +3.00" in rated and "dee against the rest: r -1.00" in rated
    classes = run("check", write_manifest(rows))[1]
    assert "Krippendorff's α 0.04 (nominal)" in classes and "dee against the rest: the same class in 0%" in classes


def made_up(count, noise, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 6))
    return X, np.column_stack([50 + 10 * (X[:, 0] + noise * random.normal(size=count)), np.tanh(X[:, 1])])


def test_the_values_follow_scikit_learns_kernel_ridge():
    X, y = made_up(120, 0.3)
    system = emonb.make().for_ratings().fit(X[:80], y[:80, 0])
    head, tested = system.head_, system.transform(X[80:]).x
    kernels = [
        ridge.kernel(np.square(x[:, None] - head.support.x).sum(axis=2), head.width) for x in (head.support.x, tested)
    ]
    theirs = [
        KernelRidge(p, kernel="precomputed").fit(kernels[0], y[:80, 0] - y[:80, 0].mean()) for p in ridge.PENALTIES
    ]
    found = system.predict(X[80:]) - y[:80, 0].mean()
    assert min(np.median(np.abs(found - head.scales[0].gain[0] * each.predict(kernels[1]))) for each in theirs) < 1e-3
    assert is_regressor(system) and cross_val_score(system, X, y, cv=3).min() > 0.8


@pytest.mark.parametrize("noise, support", [(0.3, 3000), (3, 3000), (1, 100)])
def test_intervals_cover_and_blanks_and_units_change_nothing_else(noise, support, monkeypatch):
    monkeypatch.setattr(training, "MOST_SUPPORT", support)
    X, y = made_up(2400, noise)
    given = np.where(np.arange(400)[:, None] % [4, 7] == 0, np.nan, y[:400])
    found = emonb.make().for_ratings().fit(X[:400], given).predict_interval(X[400:])
    value, low, high = np.moveaxis(found, -1, 0)
    assert ((low <= y[400:]) & (y[400:] <= high)).mean(axis=0) == pytest.approx([0.91, 0.92], abs=0.06)
    assert (low <= value).all() and (value <= high).all() and np.abs(found[:, 1]).max() <= 1
    assert np.mean(np.square(value - y[400:])[:, 0]) < 1.08 * y[:, 0].var()
    rescaled = emonb.make().for_ratings().fit(X[:400], given / 10 - 3).predict_interval(X[400:])
    np.testing.assert_allclose(rescaled, found / 10 - 3, atol=1e-4)


def test_held_out_ratings_leak_nothing(study):
    rated = emonb.load("demo", ratings=["rd", "syllables"]).sorted()
    study, system = replace(study, corpus=rated, folds=study.folds[:2]), emonb.make(sets=["melody", "timbre"])
    result, random = study.run(system), np.random.default_rng(0)
    scrambled = rated.ratings.copy()
    scrambled[study.folds[0].test] = random.permutation(scrambled[study.folds[0].test])
    np.testing.assert_array_equal(study.run(system, labels=scrambled).estimates[:36], result.estimates[:36])
    assert result.score > 0.75 and abs(study.run(system, labels=random.permutation(rated.ratings)).score) < 0.25


def test_each_pick_is_the_one_that_most_reduces_the_variance():
    vectors = np.random.default_rng(0).normal(size=(25, 8)) / 3

    def variance(rows):
        posterior = np.linalg.inv(np.eye(8) + vectors[rows].T @ vectors[rows] / active.RATING_NOISE)
        return np.trace(vectors[3:] @ posterior @ vectors[3:].T)

    rated = [0, 1, 2]
    for pick in 3 + active.most_telling(vectors, 3, 4):
        assert pick == min(set(range(25)) - set(rated), key=lambda row: variance([*rated, row]))
        rated.append(pick)


def test_a_timeline_gives_ratings_for_praat_that_read_back(demo, run, tmp_path):
    quick = ["--ratings", "f0,rd", "--sets", "melody,timbre"]
    assert "acoustic and pretrained" in run("train", "demo", *quick, "--system", "thesis", "-o", tmp_path / "m")[2]
    corpus = emonb.load("demo", ratings=["f0", "rd"])
    emonb.train(corpus[corpus.speakers != "s5"], emonb.make(sets=["melody", "timbre"])).save(tmp_path / "m")
    new = corpus[corpus.speakers == "s5"][:12]
    soundfile.write(tmp_path / "talk.wav", interview([audio.read(clip.path) for clip in new.clips])[0], 16000)
    words = "predict", tmp_path / "m", tmp_path / "talk.wav", "--timeline"
    table = pd.read_csv(io.StringIO(run(*words, "--plot", tmp_path / "t.pdf")[1]))
    assert list(table)[3:] == ["f0", "f0_low", "f0_high", "rd", "rd_low", "rd_high"] and len(table) == 25
    spoken = table.dropna()
    assert np.abs(spoken.f0 / new.ratings[:, 0] - 1).mean() < 0.12 and (tmp_path / "t.pdf").exists()
    for name in ("talk.TextGrid", "talk.eaf", "talk.txt"):
        assert run(*words, "-o", tmp_path / name)[0] == 0
        np.testing.assert_allclose(
            emonb.load(tmp_path / name, ratings="f0,rd").ratings, spoken[["f0", "rd"]], atol=1e-3
        )


def test_a_head_start_and_adapting_work_with_ratings(tmp_path):
    corpus = emonb.load("demo", ratings="f0")
    trained, new = corpus[corpus.speakers != "s4"], corpus[corpus.speakers == "s4"]  # The highest voice.
    start = emonb.train(trained, emonb.make(sets=["melody"]))
    emonb.train(trained[::9], emonb.make(sets=["melody"], start=start)).save(tmp_path / "m")
    plain, adapted = (emonb.Model.load(tmp_path / "m").predict(new, adapt=a).to_frame().f0 for a in (False, True))
    assert np.corrcoef(plain, new.ratings[:, 0])[0, 1] > 0.8 and adapted.mean() < plain.mean() - 5


def test_rating_in_the_widget(own_rows, write_manifest, demo, seeded):
    manifest = write_manifest([row | {"arousal": "3" * (i == 0)} for i, row in enumerate(own_rows)])
    for scale, message in ((None, "--scale 1 5"), ((4, 9), "same scale")):
        with pytest.raises(EmonbError, match=message):
            Labelling(manifest, ratings=SCALES, scale=scale)
    widget = Labeller(manifest, ratings=SCALES, scale=(1, 5), rater="bo")
    labelling, first = widget.labelling, widget.labelling.row
    for turn, (action, labels) in enumerate([("answer", [2, 2]), ("undo", []), ("answer", [6, 1])]):
        widget._receive(None, {"turn": turn, "action": action, "labels": labels}, None)
    assert "from 1 to 5" in widget.view["problem"] and labelling.row == first and labelling.progress() == (0, 36)
    labelling.answer([])
    while labelling.row is not None:
        labelling.answer([5, 1.5] if own_rows[labelling.row]["emotion"] == "anger" else [1, 2])
        labelling.retrain()
    expected = [[4, 1.5]] + [[5, 1.5] if row["emotion"] == "anger" else [1, 2] for row in own_rows[1:]]
    assert emonb.load(manifest, ratings=SCALES).ratings.tolist() == expected and not labelling.problem
    assert "arousal is off by 0." in labelling.accuracy() and not emonb.suggest(emonb.load(manifest, ratings=SCALES))
    assert Labelling(manifest, ratings=[*SCALES, "power"], rater="bo").progress() == (0, 36)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_buttons_and_sliders_in_a_browser():
    from playwright.sync_api import sync_playwright

    script = (
        (Path(emonb.__file__).parent / "notebook/widget.js").read_text().replace("export default", "window.widget =")
    )
    view = {"turn": 0, "waveform": [1], "span": [0, 1], "around": {}, "progress": [0, 1], "notes": []}
    model = "{ get: () => view, on() {}, send: (message) => sent.push(message.labels) }"
    host = f"(view) => widget.render({{ el: document.body, model: {model} }})"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for low, high, keys, expected in [(1, 5, "945", [4, 5]), (-3, 3, "17", [-3, 3]), (0, 100, "", [51, 100])]:
            page = browser.new_page()
            page.add_script_tag(content="window.sent = [];" + script)
            page.evaluate(host, view | {"question": {"scales": ["<b>x", "y"], "low": low, "high": high}})
            page.wait_for_timeout(350)
            for key in keys:
                page.keyboard.press(key)
            for name, key in () if keys else (("<b>x", "ArrowRight"), ("y", "Enter"), ("y", "End"), ("y", "Enter")):
                page.get_by_role("slider", name=name, exact=True).press(key)
            assert page.evaluate("sent") == [expected] and not page.locator("b").count()


def test_the_json_of_several_scales(run):
    words = ["evaluate", "demo", "--ratings", "f0,rd", "--sets", "melody", "--json", "--gender", "male"]
    summary = json.loads(run(*words)[1])
    assert summary["ccc"] == pytest.approx(np.mean([each["ccc"] for each in summary["ratings"].values()]))
    assert set(summary["ratings"]["f0"]) == {"clips", "ccc", "interval", "r", "mae", "coverage", "width"}
