"""What goes into a paper: held-out groups and blocks, comparisons, the report, and features with names."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from test_book import HOSTILE, ROOT, blocks

import emonb
from emonb import EmonbError, cli, features
from emonb.corpora import Clip, Corpus
from emonb.corpora.demo import vowel
from emonb.evaluation import Result, effects, folds
from emonb.features import avec, dsp, naming, phonetics
from emonb.features.analysis import Analysis


def segments(places, **columns):
    """A corpus of two classes from (recording, speaker, start) triples, and its kin."""
    clips = [
        Clip(name, Path(name), start, start + 2, speaker, columns={key: str(each[i]) for key, each in columns.items()})
        for i, (name, speaker, start) in enumerate(places)
    ]
    recordings = np.unique([name for name, _, _ in places], return_inverse=True)[1]
    corpus = Corpus("made up", clips, ("a", "b"), np.eye(2)[np.arange(len(clips)) // 2 % 2])
    return corpus, np.column_stack([recordings, np.arange(len(clips))])


def test_an_interviewer_trains_and_the_guests_are_held_out():
    corpus, kin = segments([(guest, ("host", guest)[i % 2], 3 * i) for guest in "xyz" for i in range(8)])
    made = folds.make(corpus, kin, folds.default(corpus))
    assert [set(corpus.speakers[fold.test]) for fold in made] == [{"x"}, {"y"}, {"z"}]
    assert all(len(fold.train) == 16 and not set(kin[fold.train, 0]) & set(kin[fold.test, 0]) for fold in made)
    assert folds.resolve(corpus, kin, "random") == "recordings"
    couple, kin = segments([(day, "xy"[i % 2], 3 * i) for day in "12" for i in range(8)])
    assert folds.resolve(couple, kin, folds.default(couple)) == "recordings"


@given(st.integers(0, 999), st.sampled_from([0, 4, 10]), st.sampled_from(["blocks", "group:topic"]))
def test_in_one_interview_training_is_all_that_keeps_the_gap(seed, gap, protocol):
    starts = np.random.default_rng(seed).uniform(0, 400, 60)
    corpus, kin = segments([("talk", "xy"[i % 2], start) for i, start in enumerate(starts)], topic=starts // 100)
    assert folds.resolve(corpus, kin, folds.default(corpus)) == "blocks"
    made = folds.make(corpus, kin, protocol, gap)
    assert sorted(np.concatenate([fold.test for fold in made])) == list(range(60))
    for fold in made:
        apart = np.abs(starts[:, None] - starts[fold.test]).min(axis=1) >= 2 + gap
        assert fold.train.tolist() == np.flatnonzero(apart).tolist()


def test_any_column_can_be_held_out(own_rows, write_manifest):
    rows = [row | {"take": ("{}", "0{}")[i % 2].format(row["file"][3])} for i, row in enumerate(own_rows)]
    scores = emonb.evaluate(write_manifest(rows), emonb.make("thesis", sets=["f0"]), group="Take")
    assert scores["protocol"] == "held-out values of take" and scores["known_speakers"]
    assert scores.result.fold.tolist() == [1 + int(row["file"][3]) for row in own_rows]
    for options, message in (({"group": "tak"}, "Did you mean"), ({"group": "take", "folds": "random"}, "one of them")):
        with pytest.raises(EmonbError, match=message):
            emonb.evaluate(write_manifest(rows), **options)
    with pytest.raises(EmonbError, match=r"\(row 2\) needs one value of 'take'"):
        emonb.evaluate(write_manifest([rows[0] | {"take": ""}, *rows[1:]]), group="take")


def test_a_difference_is_a_paired_t_test_over_speakers():
    corpus, _ = segments([(f"{i}", str(i // 40), 0) for i in range(320)])
    random, true = np.random.default_rng(0), corpus.crisp
    skill = np.repeat(random.uniform(0.3, 0.9, (2, 8)), 40, axis=1)
    right = random.random((2, 320)) < skill
    first, second = (Result(corpus, "random", np.eye(2)[np.where(each, true, 1 - true)]) for each in right)
    lead, margin = first.leads(second, first.pairings["speaker"])["uar"]
    expected = stats.ttest_rel(*right.reshape(2, 8, 40).mean(axis=2)).confidence_interval()
    assert (lead - margin, lead + margin) == pytest.approx(expected)


def test_an_option_that_takes_one_value_refuses_two(run):
    assert "--system is given twice" in run("train", "demo", "--system", "thesis", "--system", "acoustic", "-o", "m")[2]


def follow(page, run):
    for line in "".join(blocks(ROOT / "book" / page, "bash")).splitlines():
        if line.startswith("emonb label"):
            cli.parser().parse_args(shlex.split(line)[1:])
        else:
            status, out, err = run(*shlex.split(line)[1:])
            assert status == 0, err
            yield out


def test_the_guide_from_a_manifest_to_a_papers_tables_and_figures(own_rows, write_manifest, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        row | {"gender": "FM"[row["speaker"] != "s2"], "session": row["file"][3], "fold": "-1,5"} for row in own_rows
    ]
    rows = [row | {"emotion": {"anger": HOSTILE, "sadness": "=[sad]"}[row["emotion"]]} for row in rows]
    rows[0]["emotion"] = "=[SAD]"  # A wrong label.
    write_manifest(rows)
    printed = list(follow("paper.md", run))
    assert "held-out values of session" in printed[1] and "paired by speaker" in printed[2].splitlines()[-1]

    table, scores = pd.read_csv("predictions.csv"), pd.read_csv("report/scores.csv", index_col="system")
    recall = (table.true == table.predicted).groupby([table.system, table.true]).mean()
    np.testing.assert_allclose(100 * recall.groupby("system").mean(), scores.UAR, atol=1e-4)
    assert pd.read_csv("report/differences.csv").difference.item() == pytest.approx(
        -scores.UAR.diff().iloc[1], abs=1e-4
    )
    assert table.file.tolist() == 2 * [row["file"] for row in rows] and set(table.fold) == {-1.5}
    assert table.fold_.tolist() == 2 * [int(row["speaker"][1]) for row in rows] and set(table.gender) == {
        "male",
        "female",
    }
    assert pd.read_csv("report/errors.csv")["clip"][0] == f"{rows[0]['file']} (row 2)"
    found = pd.read_csv("report/effects.csv").query("feature == 'f0_median'")
    assert found.d.iloc[0] > 1 and found.d.iloc[1] == pytest.approx(-found.d.iloc[0])  # Anger is higher.

    page, tex = Path("report/index.html").read_text(), Path("report/classes.tex").read_text()
    assert "<b>" not in page and str(tmp_path) not in page and "<audio" in page and f"numpy {np.__version__}" in page
    assert all(Path("report", name).stat().st_size for name in re.findall(r'href="(.*?)"', page))
    assert r"\textless{}b\textgreater{}\$x\$ \{y\}" in tex and "'=[sad]" in Path("report/classes.csv").read_text()
    assert {path.stem for path in Path("report").glob("*.pdf")} == {"confusions", "speakers", "calibration", "effects"}
    (name,) = re.findall(r"phonetics\.\w+\.\w+", "".join(blocks(ROOT / "book/paper.md", "r")))
    assert {name, "emotion", "speaker", "session"} < set(pd.read_csv("phonetics.csv"))

    Path("report/scores.tex").write_text("Edited.")
    assert "may hold your work" in run("evaluate", "clips.csv", "--report", "report")[2]
    assert Path("report/scores.tex").read_text() == "Edited."


def test_the_guide_to_ratings_and_their_report(own_rows, write_manifest, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rated = [row | {"arousal": (1, 4)[row["emotion"] == "anger"] + i // 2 % 2} for i, row in enumerate(own_rows)]
    write_manifest([row | {"valence": "" if i % 5 == 0 else 6 - row["arousal"]} for i, row in enumerate(rated)])
    suggested = list(follow("ratings.md", run))[0]
    assert sorted(re.findall(r"s\d_\S*wav", suggested)) == [row["file"] for row in own_rows[::5]]
    assert pd.read_csv("predicted.csv").arousal.between(1, 5).all()
    systems = {"melody": emonb.make(sets=["melody"]), "texture": emonb.make(sets=["texture"])}
    emonb.report(emonb.compare(emonb.load("clips.csv", ratings="arousal,valence"), systems), "report")
    table = pd.read_csv("report/predictions.csv").query("system == 'melody'")
    scores = pd.read_csv("report/scores.csv").query("system == 'melody' and scale == 'valence'").squeeze()
    expected = [28, table.valence.corr(table.valence_predicted), (table.valence - table.valence_predicted).abs().mean()]
    assert scores[["clips", "r", "MAE"]].tolist() == pytest.approx(expected, abs=1e-4)
    assert pd.read_csv("report/differences.csv").measure.tolist() == ["CCC arousal", "CCC valence", "CCC"]


def test_effects_equal_a_regression_with_a_mean_for_each_speaker():
    corpus, _ = segments([(f"{i}", str(i // 10), 0) for i in range(60)])
    random, speaker, is_a = np.random.default_rng(0), np.arange(60) // 10, corpus.crisp == 0
    values = np.column_stack([is_a + random.normal(size=60) + 9 * speaker, speaker])
    found = effects.within_speakers(corpus, values)
    fit, squares = np.linalg.lstsq(np.column_stack([is_a, np.eye(6)[speaker]]), values[:, 0])[:2]
    assert found[0, 0, 0] == pytest.approx(fit[0] / np.sqrt(squares[0] / 53)) and np.isnan(found[1]).all()
    assert found[0, 0, 1] < 1 < found[0, 0, 2]
    rated = replace(corpus, target=("x",), ratings=1.0 * is_a[:, None] + speaker[:, None])
    centred = (
        pd.DataFrame({"x": is_a, "y": values[:, 0]}).astype(float).groupby(speaker).transform(lambda c: c - c.mean())
    )
    assert effects.within_speakers(rated, values)[0, 0, 0] == pytest.approx(centred.x.corr(centred.y))


def measured(x, name="phonetics"):
    values = features.lookup(name)(Analysis(0.1 * x / x.std(), recorded=x.astype("f4")))
    return pd.Series(values, [column.split(".")[1] for column in naming.columns(name, len(values))])


def test_every_column_has_its_own_name_that_r_keeps_and_that_says_what_it_holds():
    clip = Analysis(0.1 * (x := vowel(16000, 200, 1.0)) / x.std())
    for name in set(features.names()) - {"encoder"}:
        names = naming.columns(name, width := features.lookup(name)(clip).shape[-1])
        assert len(set(names)) == width and all(re.fullmatch(r"[a-z]\w*\.\w+\.\w+", each, re.ASCII) for each in names)
    time = np.arange(16000) / 16000
    assert np.exp(measured(x, "melody").f0_voiced_median) == pytest.approx(200, rel=0.01)
    assert (
        measured(np.sin(2 * np.pi * 1000 * time), "spectrum").filter(like="all_mean").idxmax().startswith("band_1049Hz")
    )
    wobbling = measured(x * (1.5 + np.sin(2 * np.pi * 10 * time)), "melody")
    assert wobbling.filter(like="energy_modulation").idxmax() == "energy_modulation_8_13Hz"
    rising = measured(np.cumsum(130 * 2**time / 16000) % 1 - 0.5, "texture")
    assert rising.filter(like="harmonics_rising").sum() > rising.filter(like="harmonics_falling").sum() + 20


def test_phonetics_of_a_known_utterance():
    syllables = [vowel(4000, f0, 1.0) * np.hanning(4000) ** 0.5 for f0 in 100 * 2 ** (np.arange(6, 11) / 12)]
    x = 0.05 * np.concatenate([*syllables[:3], np.zeros(8000), *syllables[3:]])
    found = measured(x)
    expected = {"f0_median": 8, "f0_range": 4, "level": 20 * np.log10(x.std()), "duration": 1.75, "pauses": 1}
    expected |= {"speaking_rate": 5 / 1.75, "articulation_rate": 4, "pause_time": 100 * 0.5 / 1.75, "f0_slope": 2.44}
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=0.07)
    random = np.random.default_rng(0)
    white, held = random.normal(size=32000), vowel(32000, 160, 1.0)
    assert measured(held / held.std() + 0.1 * white).hnr == pytest.approx(20, abs=1.5)
    assert [measured(white).tilt, measured(np.cumsum(white)).tilt] == pytest.approx([0, -5.9], abs=0.4)
    assert np.isnan(naming.blanked("phonetics", measured(white).to_numpy()[None])[0, [0, 1, 2, -2, -1]]).all()


def perturbed(jitter, shimmer, f0=130, seed=0):
    """A vowel whose cycles vary at random. Return it, and its true local jitter and shimmer in percent."""
    random = np.random.default_rng(seed)
    periods, heights = 1 + np.array([[jitter], [shimmer]]) * random.normal(size=(2, f0))
    times = 100 + np.cumsum(periods) * 16000 / f0
    x = (heights @ np.sinc(0.8 * (np.arange(16500) - times[:, None]))).astype("f4")
    for centre, width in ((730, 130), (1090, 150), (2440, 200)):
        x = dsp.resonate(x, centre, width)
    return 0.1 * x[800:15200] / x.std(), [
        100 * np.abs(np.diff(each)).mean() / each.mean() for each in (periods, heights)
    ]


@pytest.mark.parametrize("size", [0.005, 0.02])
def test_jitter_and_shimmer_are_those_that_were_put_in(size):
    for column, (x, true) in enumerate([perturbed(size, 0), perturbed(0, 3 * size)]):
        f0 = Analysis(x).f0
        assert phonetics.perturbation(x, f0)[column] == pytest.approx(true[column], rel=0.1)
        assert 100 * np.nanmean(avec.perturbation(x, f0)[:, 2 * column]) == pytest.approx(true[column], rel=0.15)
