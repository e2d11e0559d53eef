"""Time emonb beside its peers, in one run on the same cores, and update the pages.

`release` compares with the version 0.1 in git's history. `sets` and `books` only print, and run only if they are named.
"""

import io
import logging
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from unittest import mock

import nbformat
import numpy as np
import record
from joblib import Parallel, delayed
from record import TITLES, table
from studies import load, locate_corpus
from threadpoolctl import threadpool_limits

import emonb
from emonb import audio, budgets, features, fsvm, fusion, metrics
from emonb._runtime import files, parallel
from emonb.align import trimmed_moments
from emonb.corpora import tabulating
from emonb.corpora.demo import VOWELS, vowel
from emonb.features import pitch
from emonb.hmm import HMM
from emonb.labelling import Labelling
from emonb.notebook import chapters

EMONB = [sys.executable, "-m", "emonb"]
REPEATS = {"emodb": 2, "banglaser": 1}
"""The small corpus and the larger one, and how often each side runs on it."""
COMPARE = """import sys, time, opensmile
smile = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.Functionals)
X = smile.process_files(sys.argv[1:]).fillna(0)
print(time.process_time())
from sklearn.preprocessing import scale
from sklearn.svm import SVC
SVC(C=0.01, kernel="linear", class_weight="balanced").fit(scale(X), {labels})
print(time.process_time())"""
IN_A_NOTEBOOK = """import time, emonb.extraction
start = time.perf_counter()
emonb.extract(emonb.load({corpus!r}), emonb.features.SYSTEM_SETS["acoustic"], copies=(), jobs={jobs})
print(time.perf_counter() - start)"""
RELEASE = "2d2fcd1"
BESIDE_A_PEER = ["Job", "emonb (s)", "Peer", "Peer (s)", "Speed-up"]


def best_of(count, work):
    times = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*command, cache=None, cwd=None):
    """Return a command's wall and CPU seconds."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    environment = os.environ | ({"EMONB_CACHE": str(cache)} if cache else {})
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, cwd=cwd)
    assert not done.returncode or "segment" in command and done.stdout, done.stderr  # A file may give no utterance.
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cold(*words, repeats=1, cwd=None):
    """Return the best wall and CPU seconds of a command that writes a file, from an empty cache."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(process(*EMONB, *words, "-o", f"{folder}/out.npz", cache=folder, cwd=cwd))
    return np.min(runs, axis=0)


def row(job, ours, peer, theirs):
    return [job, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{theirs / ours:.2g}×"]


def ratio(ours, theirs):
    return f"{theirs / ours:.1f}× ({ours:.3g} s against {theirs:.3g})"


def by_corpus(name, heading, columns):
    """Publish a table, given the cells for each corpus by job."""
    rows = [[job, *(column[job] for column in columns)] for job in columns[0]]
    table(name, [heading, *(TITLES[corpus] for corpus in REPEATS)], rows)


def compare_seconds(corpus):
    """Return the CPU seconds of ComParE, and of that with an SVM."""
    loaded = load(corpus)
    command = [sys.executable, "-c", COMPARE.format(labels=loaded.crisp.tolist()), *(c.path for c in loaded.clips)]
    runs = [subprocess.check_output(command, stderr=subprocess.DEVNULL).split() for _ in range(REPEATS[corpus])]
    return np.array(runs, float).min(axis=0)


def beside_compare(corpus):
    def seconds(command, *words):
        return cold(command, locate_corpus(corpus), *words, "--jobs", 1, repeats=REPEATS[corpus])[1]

    (extracting, training), cells = compare_seconds(corpus), {}
    for words in ("acoustic", "acoustic --any-sound", "thesis", "thesis --any-sound"):
        cells[f"`features --system {words}`"] = ratio(seconds("features", "--system", *words.split()), extracting)
    return cells | {"`train`, with its degraded copies; the peer adds an SVM": ratio(seconds("train"), training)}


def run_compare():
    by_corpus("speed compare", "Against ComParE", list(map(beside_compare, REPEATS)))


def run_sets():
    theirs, names = compare_seconds("emodb")[0], ("phonetics", "phonation", "avec", "mfcc12", "teo", "ltms_a", "ltms_b")
    times = [cold("features", "emodb", "--sets", name, "--jobs", 1, repeats=2)[1] for name in names]
    print(record.as_table(BESIDE_A_PEER, [row(name, ours, "ComParE", theirs) for name, ours in zip(names, times)]))


def on_two_cores(corpus):
    def in_a_notebook(jobs):
        cell = nbformat.v4.new_code_cell(IN_A_NOTEBOOK.format(corpus=str(locate_corpus(corpus)), jobs=jobs))
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, EMONB_CACHE=folder):
            return float(chapters.execute(nbformat.v4.new_notebook(cells=[cell]), {})[0].cells[-1].outputs[-1].text)

    def as_a_command(jobs):
        return cold("features", locate_corpus(corpus), "--jobs", jobs, repeats=REPEATS[corpus])[0]

    def folds(jobs):
        return best_of(1, lambda: replace(study, jobs=jobs).run(emonb.make()))

    study = emonb.Study.of(load(corpus), emonb.make().sets)
    ways = {"`features`": as_a_command, "`extract` in a notebook": in_a_notebook, "The folds of `acoustic`": folds}
    return {title: ratio(seconds(2), seconds(1)) for title, seconds in ways.items()}


def run_cores():
    by_corpus("speed cores", "Two cores against one", list(map(on_two_cores, REPEATS)))


def run_release():
    archive = subprocess.run(["git", "archive", RELEASE], check=True, capture_output=True).stdout
    clips, times = [clip.path for clip in load("emodb").clips], []
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as contents:
        contents.extractall(old := Path(folder, "release"), filter="data")
        files.save_csv(few := Path(folder, "few.csv"), ["file"], ([clip] for clip in clips[::5][:100]))
        for cwd in (None, old):  # Python finds the package in the working folder first.
            process(*EMONB, "train", "demo", "-o", model := Path(folder, f"{bool(cwd)}.emonb"), cwd=cwd)
            predicting = min(cold_start(model, clip, cwd) for clip in clips[:5])
            encoding = [cold("features", of, "--system", "pretrained", "--jobs", 1, cwd=cwd) for of in (few, "emodb")]
            times.append((predicting, *(cpu for _, cpu in encoding)))
    jobs = "`predict` of one file", "`features --system pretrained`, 100 clips", "The same, of the whole corpus"
    table("speed release", BESIDE_A_PEER, [row(job, a, "emonb 0.1", b) for job, a, b in zip(jobs, *times)])


def cold_start(model, clip, cwd):
    with tempfile.TemporaryDirectory() as folder:
        return process(*EMONB, "predict", model, clip, cache=folder, cwd=cwd)[0]


def time_pitch():
    import parselmouth

    def praat(x):
        return parselmouth.Sound(x.astype(float), 16000).to_pitch(0.01, pitch.LOWEST, pitch.HIGHEST)

    random, errors = np.random.default_rng(0), []
    for f0 in np.geomspace(65, 520, 2000):  # Vowels of known pitch, from 0 to 30 dB above noise.
        x = vowel(8000, f0, random.uniform(0.4, 2.5), VOWELS[random.integers(5)])
        x = audio.prepare(x + random.normal(0, x.std() * 10 ** -random.uniform(0, 1.5), 8000))
        tracks = pitch.track(x)[0][5:-5], praat(x).selected_array["frequency"][2:-2]
        errors.append([np.mean(np.abs(track / f0 - 1) > 0.2) for track in tracks])
    signals = [audio.prepare(audio.read(clip.path)) for clip in load("emodb").clips[:200]]
    ours, theirs = (best_of(3, lambda track=track: [track(x) for x in signals]) for track in (pitch.track, praat))
    yield row(
        "f0 of 200 clips (gross errors {:.1%} against {:.1%})".format(*np.mean(errors, axis=0)),
        ours,
        "Praat",
        theirs,
    )


def time_hmm():
    from hmmlearn.hmm import GMMHMM

    sequences = emonb.extract(load("emodb"), ["mfcc"])[1]["mfcc"]
    for states, mixtures, clips in ((2, 2, 5), (5, 15, 50)):
        X, lengths = np.concatenate(sequences[:clips], dtype=float), [len(x) for x in sequences[:clips]]
        model = HMM(states, mixtures, 10)
        ours = best_of(3, lambda: model.fit(X, lengths).score_each(sequences))  # noqa: B023
        peer = GMMHMM(states, mixtures, n_iter=len(model.history_), tol=-np.inf, random_state=0)
        theirs = best_of(2, lambda: list(map(peer.fit(X, lengths).score, sequences)))  # noqa: B023
        yield row(f"HMM of {states} × {mixtures}: fit {clips} clips, score all", ours, "hmmlearn", theirs)


def time_svm():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 14))
    labels = emonb.core.softmax(2 * X[:, :3] + random.normal(size=(500, 3)))
    ours, theirs = (best_of(3, lambda s=s: fsvm.F2SVM(solver=s).fit(X, labels)) for s in ("smo", "cvxpy"))
    yield row("F²SVM fit, 500 fuzzy rows", ours, "cvxpy", theirs)


def plain_thesis(views, y, fold):
    """One fold of the thesis's system, written the obvious way with hmmlearn and SVC."""
    from hmmlearn.hmm import GMMHMM
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    logging.disable()
    warnings.simplefilter("ignore")
    votes, k = [], y.max() + 1
    for name in features.SYSTEM_SETS["thesis"]:
        X = views[name]
        if isinstance(X, list):
            columns = []
            for rows in (fold.train[y[fold.train] == c] for c in range(k)):
                mean, deviation = trimmed_moments(np.concatenate([X[i] for i in rows]))
                for share in ([(X[i] - mean) / deviation for i in rows[turn::2][:5]] for turn in (0, 1)):
                    model = GMMHMM(2, 2, n_iter=30, random_state=0).fit(np.concatenate(share), list(map(len, share)))
                    if np.isfinite(model.startprob_).all() and np.isfinite(model.covars_).all():
                        columns.append([model.score((x - mean) / deviation) / len(x) for x in X])
            X = np.nan_to_num(np.transpose(columns), neginf=0)
        X = StandardScaler().fit(X[fold.train]).transform(X)
        svc = SVC(C=2, class_weight="balanced", decision_function_shape="ovo").fit(X[fold.train], y[fold.train])
        pairwise = np.zeros((len(fold.test), k, k))
        for (i, j), wins in zip(combinations(range(k), 2), fsvm.fermi(svc.decision_function(X[fold.test]), 2).T):
            pairwise[:, i, j], pairwise[:, j, i] = wins, 1 - wins
        votes.append(fsvm.couple(pairwise))
    return fusion.product_rule(np.array(votes))


def time_folds():
    study = emonb.Study.of("emodb", features.SYSTEM_SETS["thesis"], "random")
    ours = best_of(2, lambda: study.run(emonb.make("thesis")))
    jobs = [delayed(plain_thesis)(study.views, study.corpus.crisp, fold) for fold in study.folds]
    yield row("The thesis's ten folds", ours, "hmmlearn and SVC", best_of(1, lambda: Parallel(parallel.cores())(jobs)))


def time_active():
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import UncertaintySampling
    from sklearn.linear_model import LogisticRegression

    study = emonb.Study.of("emodb", features.SYSTEM_SETS["acoustic"], "random")
    study, scores = replace(study, folds=study.folds[:1]), {}
    fold, y, system = study.folds[0], study.corpus.crisp, emonb.make()
    tested = system.prepare(study.views, fold.train, study.corpus.labels[fold.train], fold.test).x
    pool, budget = system.pool_.vectors(), min(len(fold.train), 500)

    def peer():
        classifier = SklearnClassifier(
            LogisticRegression(C=100), classes=np.unique(y), missing_label=-1, random_state=0
        )
        strategy, known = (
            UncertaintySampling("margin_sampling", missing_label=-1, random_state=0),
            np.full(len(pool), -1),
        )
        classifier.fit(pool, known)
        scores["theirs"] = []
        while (known >= 0).sum() < budget:
            rows = strategy.query(pool, known, classifier, fit_clf=False, batch_size=10)
            known[rows] = y[fold.train[rows]]
            scores["theirs"].append(metrics.uar(y[fold.test], classifier.fit(pool, known).predict(tested)))

    def own():
        scores["ours"] = budgets.learning_curves(study, emonb.make(), ["diverse"], budget=budget)["diverse"].uar

    with threadpool_limits(1):
        ours, theirs = best_of(2, own), best_of(2, peer)
    quality = f"mean UAR {np.mean(scores['ours']):.0%} against {np.mean(scores['theirs']):.0%}"
    yield row(f"Active learning to {budget} labels, one core ({quality})", ours, "scikit-activeml", theirs)


def time_sweep():
    cell = nbformat.v4.new_code_cell("import matplotlib.pyplot\nimport sklearn")
    with tempfile.TemporaryDirectory() as folder:
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), Path(folder, "bare.ipynb"))
        bare = [sys.executable, "-m", "papermill", "bare.ipynb", "out.ipynb", "-k", "python3", "-l", "python"]
        theirs = min(process(*bare, cwd=folder)[0] for _ in range(3))
        sweep = [*EMONB, "sweep", "semi-supervised", "--corpus", "emodb", "--out", Path(folder, "sweep"), "-p"]
        times = [process(*sweep, "k=" + ",".join(map(str, range(2, last))))[0] for last in (3, 4, 5, 6)]
    yield row("One more sweep point, whole command", min(times[1:]), "a notebook that only imports", theirs)


def run_methods():
    jobs = time_pitch, time_hmm, time_svm, time_folds, time_active, time_sweep
    table("speed methods", BESIDE_A_PEER, [each for job in jobs for each in job()])


def waiting(corpus, folder):
    loaded, name = load(corpus), locate_corpus(corpus)
    rows = [r | {"emotion": r["emotion"] * (i % 10 == 0)} for i, r in enumerate(tabulating.manifest_rows(loaded))]
    files.save_csv(folder / "m.csv", list(rows[0]), (list(r.values()) for r in rows))
    emonb.extract(loaded, [*emonb.make().sets, "fingerprint", "phonetics"])
    audio_folder = loaded.clips[0].path.parent
    commands = {
        "`--help`": ["--help"],
        "`manifest`": ["manifest", audio_folder],
        "`segment`, of every file": ["segment", audio_folder],
        "`check`": ["check", name],
        "`export`": ["export", name],
        "`features`, as CSV": ["features", name, "-o", "features.csv"],
        "`suggest`, with a tenth labelled": ["suggest", "m.csv"],
        "`train`": ["train", name, "-o", "model"],
        "`predict`, of one file": ["predict", loaded.clips[0].path],
        "`predict`, of the corpus": ["predict", "model", name],
        "`evaluate`": ["evaluate", name],
        "`evaluate --report`": ["evaluate", name, "--report", "report"],
        "`chapters`": ["chapters", "chapters"],
    }
    times = {title: process(*EMONB, *words, cwd=folder)[0] for title, words in commands.items()}
    times["Opening the widget"] = best_of(1, lambda: Labelling(folder / "m.csv"))
    labelling = Labelling(folder / "m.csv")
    steps = [best_of(1, lambda: labelling.answer(labelling.classes[:1])) for _ in range(40)]
    times["The slowest of 40 answers in it"] = max(steps)
    labelling._worker.join()
    return {title: f"{seconds:.2g}" for title, seconds in times.items()}


def run_waiting():
    with tempfile.TemporaryDirectory() as scratch:
        by_corpus("speed waiting", "Seconds", [waiting(corpus, Path(scratch, corpus)) for corpus in REPEATS])


def run_books():
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, EMONB_CACHE=folder):
        for name in ("demo", "emodb"):
            for state in ("empty", "warm"):
                seconds = process(*EMONB, "book", "--corpus", name, "--out", Path(folder, name))[0]
                print(f"The {name} book, {state} cache: {seconds:.0f} s", flush=True)
        for name in chapters.available():
            seconds = best_of(1, lambda name=name: chapters.execute(chapters.read(name), {"corpus": "emodb"}))
            print(f"The chapter {name} alone, warm: {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    emonb.extract(emonb.load("demo")[:1], sorted(set(features.names()) - {"encoder"}))  # Compiles, once ever.
    record.main(__doc__, globals(), optional=("sets", "books"))
