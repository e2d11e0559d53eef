"""Python as people use it: DataFrames, signals, plain matrices and scikit-learn."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_inputs import essence
from test_models import shares

import emonb
from emonb import EmonbError, budgets
from emonb.core import memberships


def test_a_dataframe_is_read_as_its_csv_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text(
        "File,start,end,Emotion,speaker\na.wav,0.5,1.25,Joy,03\nb.wav,,,,\nc.wav,0,2,2,10\n"
    )
    frame, expected = pd.read_csv("m.csv"), essence(emonb.load("m.csv"))
    timed = frame.assign(start=pd.to_timedelta(frame.start, "s"), end=pd.to_timedelta(frame.end, "s"))
    forms = [frame, frame.convert_dtypes(), frame.astype({"Emotion": "category"}), frame.set_axis([7, 7, 2])]
    forms += [timed.set_index(["File", "start", "end"]), emonb.load("m.csv").to_frame()]
    assert [essence(emonb.load(form)) for form in forms] == [expected] * len(forms)
    assert list(frame.columns)[0] == "File"


@pytest.mark.parametrize(
    "source, rate, message",
    [
        (pd.DataFrame({"emotion": ["anger"]}), None, "column `file` of paths or `signal`"),
        (pd.DataFrame({"file": ["a.wav", "b.wav"], "end": [1, "soon"]}), None, "row 1: end is 'soon'"),
        (pd.DataFrame({"signal": [np.zeros(9), None]}), 16000, "Signal 1 is a NoneType"),
        (np.zeros(16000), None, "needs its samples per second"),
        (np.zeros(16000), 16, "needs its samples per second"),
        (np.zeros((20, 16000)), 16000, "as a list of arrays"),
        (np.zeros(16000, np.int64), 16000, "full scale is unknown"),
    ],
)
def test_bad_frames_and_signals_name_the_cause(source, rate, message):
    with pytest.raises(EmonbError, match=message):
        emonb.load(source, rate=rate)


def test_a_signal_gets_the_prediction_of_its_file(demo, model_file, tmp_path):
    model, x = emonb.Model.load(model_file), soundfile.read(demo.clips[0].path)[0]
    expected, whole = shares(model, demo.clips[0].path), soundfile.read(demo.clips[0].path, dtype="int16")
    for source in (x, [x], whole, [whole], np.column_stack([x, x]), np.array([x, x])):
        np.testing.assert_allclose(shares(model, source, rate=16000), expected, atol=1e-4)
    soundfile.write(tmp_path / "fast.wav", fast := resample_poly(x, 441, 160), 44100, "FLOAT")
    np.testing.assert_allclose(shares(model, fast, rate=44100), shares(model, tmp_path / "fast.wav"), atol=1e-4)
    found = model.predict([x, np.zeros(8000), np.zeros(0), demo.clips[1].path], rate=16000).to_frame()
    assert found.emotion.notna().tolist() == [True, False, False, True] and "silent" in found.problem[1]
    assert list(found.columns) == ["file", "start", "end", "emotion", *demo.classes, "problem"]
    np.testing.assert_allclose(found.loc[0, list(demo.classes)].astype(float), expected[0], atol=1e-4)
    assert sum(bool(each.emotion) for each in model.timeline(np.tile(np.pad(x, 8000), 8), rate=16000)) == 8


def test_training_and_scoring_on_signals_equal_those_on_files(own_rows, write_manifest, tmp_path):
    manifest = write_manifest(own_rows)
    frame = pd.read_csv(manifest)
    frame["signal"] = [soundfile.read(tmp_path / file)[0] for file in frame["file"]]
    assert emonb.evaluate(frame, rate=16000) | {"corpus": "clips.csv"} == emonb.evaluate(manifest)
    frame, system = frame.drop(columns="file"), emonb.make(robust=False)  # The names seed the augmentations.
    np.testing.assert_allclose(
        shares(emonb.train(frame.assign(rate=16000), system), frame, rate=16000),
        shares(emonb.train(manifest, system), manifest),
        atol=1e-4,
    )
    assert emonb.evaluate(frame[:24], test=frame[24:], rate=16000)["uar"] > 0.9


def test_results_convert_to_frames_and_show_text_as_text(study):
    hostile = study.corpus.to_frame().assign(file=[clip.path for clip in study.corpus.clips])
    hostile["emotion"] = hostile.emotion.replace({"anger": "<b>$x$", "fear": "true"})
    system = emonb.make("thesis", sets=["plp"])
    study = emonb.Study.of(hostile, system.sets)
    result, scores = study.run(system), emonb.evaluate(hostile, system)
    table = result.to_frame()
    assert (table.true == table.predicted).groupby(table.true).mean().mean() == pytest.approx(scores["uar"])
    assert "emotion:true" in table and scores.to_frame().uar.item() == json.loads(json.dumps(scores))["uar"]
    curve = budgets.learning_curves(study, system, ["random"], per_class=2, budget=22)["random"]
    assert curve.to_frame().labels.tolist() == [12, 22]
    for shown in (study.corpus, result, scores, emonb.train(hostile, system).predict(study.corpus[:2])):
        assert "&lt;b&gt;<span>$</span>x" in shown._repr_html_() and "<b>" not in shown._repr_html_()


@pytest.mark.parametrize(
    "y",
    [[0, 1, -1], [0.0, 1.0, np.nan], ["a", "b", None], ["a", "b", np.nan], ["a", "b", -1], [False, True, None]]
    + [pd.Series(["a", "b", None], dtype=kind) for kind in ("string", "category")]
    + [pd.Series([3, 4, None], dtype="Int64"), pd.DataFrame({"a": [2, 0, None], "b": [None, 1, None]})],
)
def test_every_way_of_saying_unlabelled(y):
    assert memberships(y)[1].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_ratings_do_not_become_classes(study):
    with pytest.raises(EmonbError, match="ratings with decimals"):
        emonb.make().fit(study.views, np.random.default_rng(0).random(len(study.views)))


def test_cross_validating_on_crisp_with_unlabelled_clips_agrees_with_a_study(study):
    labels = study.corpus.labels * (np.arange(len(study.corpus)) // 6 % 2)[:, None]
    corpus = emonb.Corpus("half", study.corpus.clips, study.corpus.classes, labels)
    scores = cross_val_score(emonb.make(), study.views, corpus.crisp, groups=corpus.speakers, cv=GroupKFold(6))
    assert scores.mean() == pytest.approx(emonb.evaluate(corpus)["accuracy"]) and scores.mean() > 0.5


@pytest.mark.parametrize("name", ["acoustic", "thesis", "late-hmm"])
def test_systems_take_a_plain_matrix_and_work_in_a_pipeline(study, name):
    X = pd.DataFrame(np.hstack([study.views["plp"], study.views["f0"]])).add_prefix("feature ")
    y = pd.Series(np.array(study.corpus.classes)[study.corpus.crisp])
    system = emonb.make(name, **({"states": 1, "mixtures": 1} if name == "late-hmm" else {}))
    pipeline = make_pipeline(VarianceThreshold(), StandardScaler(), system)
    assert cross_val_score(pipeline, X, y, cv=3, scoring="balanced_accuracy").mean() > 0.35
    fitted = pickle.loads(pickle.dumps(system.fit(X, y)))
    np.testing.assert_array_equal(fitted.predict_proba(X), system.predict_proba(X))
    for wrong in (X.iloc[:, ::-1], X.iloc[:, 1:], X.where(X > 0)):
        with pytest.raises(ValueError, match="feature names|NaN"):
            fitted.predict(wrong)


def test_a_grid_search_reaches_a_systems_parameters(study):
    search = GridSearchCV(make_pipeline(StandardScaler(), emonb.make("thesis")), {"thesis__C": [1e-3, 2.0]}, cv=3)
    assert search.fit(study.views["plp"], study.corpus.crisp).best_params_ == {"thesis__C": 2.0}
