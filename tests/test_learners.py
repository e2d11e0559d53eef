"""HMMs, the F²SVM, ridge regression, fusion and metrics, against independent implementations and closed forms."""

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from emonb import EmonbError, fusion, metrics, semisupervised
from emonb.align import Aligner, trimmed_moments
from emonb.core import softmax
from emonb.fsvm import F2SVM, couple
from emonb.hmm import HMM
from emonb.systems.acoustic import calibration, ridge, self_training
from emonb.systems.acoustic.embedding import Mixture, fisher_vectors

seeds = st.integers(0, 999)


def fuzzy_problem(seed, n=60, k=2):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 3))
    labels = softmax(2 * X[:, :k] + random.normal(size=(n, k)))
    labels[: n // 3] = labels[: n // 3] == labels[: n // 3].max(axis=1, keepdims=True)
    return X, labels


@given(seeds, st.integers(1, 5), st.sampled_from([1, 2, 15]), st.booleans())
def test_hmm_scores_equal_hmmlearn_and_training_never_falls(seed, states, mixtures, left_to_right):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 30, 4)
    X = random.normal(100, 3, size=(lengths.sum(), 3)) * [1, random.integers(2), 1]  # Perhaps a constant column.
    X[: len(X) // 2, 2] = 0
    model = HMM(states, mixtures, left_to_right=left_to_right).fit(X, lengths)
    assert (np.diff(model.history_) > -1e-6).all()
    reference = GMMHMM(states, mixtures)
    for name in ("startprob_", "transmat_", "weights_", "means_", "covars_"):
        assert np.isfinite(getattr(model, name)).all()
        setattr(reference, name, getattr(model, name))
    tests = [X[:1], X, X[::-1] + [40, 0, 0]]
    np.testing.assert_allclose(model.score_each(tests), [reference.score(x) for x in tests], rtol=1e-7, atol=1e-5)


def test_hmm_recovers_the_model_that_hmmlearn_sampled():
    true = GMMHMM(2, 1, random_state=0)
    true.startprob_, true.transmat_, true.weights_ = (
        np.array([0.5, 0.5]),
        np.array([[0.9, 0.1], [0.3, 0.7]]),
        np.ones((2, 1)),
    )
    true.means_, true.covars_ = np.array([[[0.0]], [[5.0]]]), np.array([[[1.0]], [[2.0]]])
    X, path = true.sample(5000)
    model = HMM(2, 1).fit(X)
    order = model.means_.ravel().argsort()
    np.testing.assert_allclose(model.means_.ravel()[order], [0, 5], atol=0.1)
    np.testing.assert_allclose(model.covars_.ravel()[order], [1, 2], atol=0.15)
    np.testing.assert_allclose(model.transmat_[np.ix_(order, order)], true.transmat_, atol=0.03)
    assert np.mean(model.predict(X) == order[path]) > 0.97
    assert model.sample(5)[0].shape == (5, 1)


def test_hmm_weights_and_topology():
    X = np.repeat([[0.0], [4.0]], 10, axis=0)
    assert HMM(1, 1).fit(X, [10, 10], np.array([3.0, 1.0])).means_.item() == pytest.approx(1)
    moves = HMM(4, 2, left_to_right=True).fit(X).transmat_
    assert not np.tril(moves, -1).any() and not np.triu(moves, 2).any()


def test_alignment_is_equation_3_28():
    random = np.random.default_rng(0)
    X = [random.normal(5 * (i % 2), 1 + i % 2, (20 + i, 2)) for i in range(8)]
    aligner = Aligner(per_class=1, clips=4).fit(X, np.arange(8) % 2)
    mean, deviation = trimmed_moments(np.concatenate(X[1::2]))
    model = HMM().fit((np.concatenate(X[1::2]) - mean) / deviation, [len(x) for x in X[1::2]])
    np.testing.assert_allclose(
        aligner.transform(X)[:, 1], [model.score((x - mean) / deviation) / len(x) for x in X], rtol=1e-6
    )
    assert Aligner().fit(X, np.arange(8) % 2).transform(X).shape == (8, 4)


@given(seeds, st.sampled_from(["rbf", "linear"]), st.sampled_from([0.3, 3.0, 30.0]))
def test_f2svm_equals_svc_on_doubled_rows(seed, kernel, C):
    X, labels = fuzzy_problem(seed)
    weights = labels.T.ravel()
    doubled, signs = np.vstack([X, X])[weights > 0], np.repeat([1, -1], len(X))[weights > 0]
    svc = SVC(C=C, kernel=kernel, gamma=1 / 3, tol=1e-6).fit(doubled, signs, weights[weights > 0])
    np.testing.assert_allclose(F2SVM(C, kernel).fit(X, labels).distances(X)[:, 0], svc.decision_function(X), atol=0.03)


@pytest.mark.parametrize("balanced", [False, True])
def test_f2svm_solvers_agree(balanced):
    X, labels = fuzzy_problem(1, k=3)
    fast, literal = (F2SVM(solver=s, balanced=balanced).fit(X, labels).predict_proba(X) for s in ("smo", "cvxpy"))
    np.testing.assert_allclose(fast, literal, atol=2e-3)


def test_f2svm_is_a_scikit_learn_classifier():
    X, labels = fuzzy_problem(2, n=150, k=3)
    names = np.array(["sad", "angry", "glad"])[labels.argmax(axis=1)]
    search = GridSearchCV(F2SVM(), {"C": [0.5, 2]}, cv=3).fit(X, names)
    assert search.best_score_ > 0.55 and list(search.classes_) == ["angry", "glad", "sad"]


def test_f2svm_keeps_minus_one_as_a_class_beside_one():
    X, labels = fuzzy_problem(2)
    signs = 1 - 2 * labels.argmax(axis=1)
    svm = F2SVM().fit(X, signs)
    assert svm.classes_.tolist() == [-1, 1] and svm.score(X, signs) == np.mean(svm.predict(X) == signs) > 0.7


def test_f2svm_ignores_unlabelled_rows_and_unseen_classes():
    X, labels = fuzzy_problem(3)
    padded = np.pad(labels, ((5, 0), (1, 0)))
    found = F2SVM().fit(np.vstack([X[:5] + 1, X]), padded).predict_proba(X)
    np.testing.assert_allclose(found, np.pad(F2SVM().fit(X, labels).predict_proba(X), ((0, 0), (1, 0))))


@given(seeds, st.integers(2, 9))
def test_coupling_inverts_consistent_pairs(seed, k):
    p = np.random.default_rng(seed).dirichlet(np.full(k, 3.0))
    np.testing.assert_allclose(couple((p[:, None] / (p[:, None] + p))[None])[0], p, atol=1e-3)


@given(seeds)
def test_held_out_scores_equal_refitting(seed):
    X, labels = fuzzy_problem(seed, n=24)
    gram, groups = rbf_kernel(X), np.arange(24) % 4
    for grouping in (groups, None):
        out = groups == 0 if grouping is not None else np.arange(24) == 0
        refit = KernelRidge(0.3, kernel="rbf").fit(X[~out], labels[~out]).predict(X[out])
        np.testing.assert_allclose(ridge.held_out(ridge.inverse(gram, 0.3), labels, grouping)[out], refit, atol=1e-8)


@pytest.mark.parametrize("gram", [[[1.0, 3.0], [3.0, 1.0]], [[1.0, np.nan], [np.nan, 1.0]]])
def test_a_kernel_that_cannot_be_inverted_is_refused(gram):
    with pytest.raises(EmonbError, match="cannot be inverted"):
        ridge.inverse(np.array(gram), 0.1)


def test_self_training_follows_the_clusters():
    random, side = np.random.default_rng(0), np.arange(102) % 2
    X = random.normal(size=(102, 2)) * [0.2, 0.7] + np.outer(2 * side - 1, [1, 0])
    X[:2] = [[-1, -1], [1, 1]]  # Two labels, which alone suggest a diagonal boundary.
    gram, wanted = rbf_kernel(X, gamma=0.5), ridge.targets(np.eye(2))
    first = gram[2:, :2] @ ridge.solve(gram[:2, :2], wanted, 0.1).weights
    guessed = self_training.self_train(ridge.inverse(gram, 0.5), wanted, first)
    np.testing.assert_array_equal(guessed[:2], wanted)
    assert np.mean(first.argmax(axis=1) == side[2:]) < 0.95 < 0.99 < np.mean(guessed.argmax(axis=1) == side)


def test_calibration_finds_the_true_factor():
    random = np.random.default_rng(0)
    scores = random.normal(size=(4000, 3))
    labels = random.multinomial(1, softmax(3 * scores)).astype(float)
    assert calibration.common_factor(scores, labels, True)[0] == pytest.approx(3, rel=0.08)


def test_fisher_vector_is_the_gradient_of_the_likelihood():
    random = np.random.default_rng(0)
    mixture, frames = HMM(1, 2).fit(random.normal(size=(200, 1))), random.normal(0.5, 1, (30, 1))
    plain = Mixture(mixture.weights_[0], mixture.means_[0], mixture.covars_[0])
    vector, before, slopes = fisher_vectors(plain, [-frames, frames])[1].reshape(2, 2)[:, 0], mixture.score(frames), []
    for m in range(2):
        mixture.means_[0, m] += 1e-6
        slopes.append((mixture.score(frames) - before) * np.sqrt(mixture.covars_[0, m, 0] / mixture.weights_[0, m]))
        mixture.means_[0, m] -= 1e-6
    undone = vector * np.abs(vector)
    assert undone[0] / undone[1] == pytest.approx(slopes[0] / slopes[1], rel=1e-3)


def likelihood_ratios():
    random = np.random.default_rng(0)
    true = random.integers(2, size=4000)
    exact = 2 * (2 * true - 1 + random.normal(size=(2, 4000)))
    ratios = np.array([exact[0], 4 * exact[1], 3 * random.normal(size=4000)])
    return np.stack([np.zeros_like(ratios), ratios], axis=2), np.eye(2)[true]


def test_trained_weights_undo_scale_and_drop_noise():
    scores, labels = likelihood_ratios()
    np.testing.assert_allclose(fusion.mmi_weights(scores, labels), [1, 0.25, 0], atol=0.08)
    np.testing.assert_allclose(fusion.mce_weights(scores, labels), [0.8, 0.2, 0], atol=0.15)


def test_product_rule_survives_contradicting_vetoes():
    np.testing.assert_allclose(fusion.product_rule(np.array([[[1.0, 0.0]], [[0.0, 1.0]]])), [[0.5, 0.5]])


def test_median_filter_keeps_to_time_order_and_recordings():
    high = np.array([1, 1, 1, 0, 1, 1, 1, 0, 0, 1, 0, 0]) * 0.8 + 0.1
    recordings, order = np.repeat(["a", "b"], [7, 5]), np.random.default_rng(0).permutation(12)
    smoothed = fusion.median_filter(np.column_stack([1 - high, high])[order], recordings[order], np.arange(12)[order])
    assert smoothed.argmax(axis=1).tolist() == np.repeat([1, 0], [7, 5])[order].tolist()


@given(seeds)
def test_scores_equal_scikit_learn(seed):
    true, predicted = np.random.default_rng(seed).integers(4, size=(2, 80))
    assert metrics.uar(true, predicted) == pytest.approx(balanced_accuracy_score(true, predicted))
    assert (metrics.confusion(true, predicted, 4) == confusion_matrix(true, predicted)).all()


def test_interval_covers_the_truth_about_95_times_in_100():
    random, true = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 60, 90])
    limits = np.array([metrics.uar_interval(true, (true + (random.random(180) > 0.7)) % 3) for _ in range(300)])
    assert 0.91 < np.mean((limits[:, 0] < 0.7) & (limits[:, 1] > 0.7)) < 0.99


def test_at_least_correct_and_top_n():
    assert metrics.at_least_correct(np.array([[1, 1, 0, 0], [1, 0, 1, 0]])).tolist() == [0.75, 0.25]
    shares, true = np.array([[0.6, 0.4, 0], [1, 0, 0]]), np.array([1, 1])
    assert [metrics.top_n(true, shares, n).tolist() for n in (1, 2)] == [[False, False], [True, False]]


def test_a_new_knn_label_joins_the_reference_set():
    points, labels = np.array([[0.0], [10.0], [4.0], [6.0]]), np.array([[1.0, 0], [0, 1], [0, 0], [0, 0]])
    outcomes = {tuple(semisupervised.knn_labels(points, labels, 1, seed)[2:, 0]) for seed in range(8)}
    assert outcomes == {(1, 1), (0, 0)}
    with pytest.raises(EmonbError, match="between 1 and"):
        semisupervised.knn_labels(points, labels, 3)


def test_the_threshold_is_strict():
    labels = np.array([[1.0, 0], [0.2 + 0.2 + 0.2, 0.4]])
    assert [semisupervised.keep_confident(labels, p).any(axis=1).sum() for p in (0.5, 0.6, 1)] == [2, 1, 0]


def test_each_measure_filters_by_its_own_confidence():
    labels = np.array([[0.5, 0.5, 0.0], [0.5, 0.25, 0.25]])
    kept = {m: semisupervised.keep_confident(labels, 0.2, m).any(axis=1).tolist() for m in ("margin", "entropy")}
    assert kept == {"margin": [False, True], "entropy": [True, False]}


def test_in_co_training_neighbours_overrule_a_doubtful_classifier():
    points, given = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]), np.zeros((6, 2))
    given[[0, 5]], lessons = np.eye(2), []
    first = np.array([0.0, 0.9, 0.4, 0.1, 0.1, 1.0])

    def classify(labels):
        lessons.append(labels)
        return np.column_stack([first, 1 - first])

    taught = semisupervised.co_train(points, given, 2, classify)
    assert taught.argmax(axis=1).tolist() == [0, 0, 0, 1, 1, 1] and taught[[0, 5]].tolist() == np.eye(2).tolist()
    assert taught[2, 0] == pytest.approx(0.4 * 1.05 / (0.4 * 1.05 + 0.6 * 0.15))
    np.testing.assert_array_equal(lessons, [given, taught])


@pytest.mark.parametrize("by_speaker", [0, 0.15])
def test_a_lead_between_equals_is_called_clear_one_time_in_twenty(by_speaker):
    random, true, speakers = np.random.default_rng(0), np.repeat([0, 1, 2], [200, 70, 30]), np.arange(300) % 6
    clear = []
    for _ in range(2000):
        first, second = random.random((2, 1, 300)) < 0.6 + random.normal(0, by_speaker, (2, 1, 6))[:, :, speakers]
        lead, margin = metrics.lead(true, first * 1.0 - second, speakers)
        clear.append(abs(lead) > margin)
    assert 0.01 < np.mean(clear) < 0.065
    uars = [metrics.uar(true, np.where(hits[0], true, -1)) for hits in (first, second)]
    assert lead == pytest.approx(uars[0] - uars[1])


def test_balancing_undoes_the_listeners_leaning_within_each_fuzzy_label():
    random = np.random.default_rng(0)
    scores = random.normal(size=(900, 3))
    votes = softmax(scores + [2, 0, 0])
    factors, offsets = calibration.class_factors(scores, votes, balanced=True)
    balanced = softmax(np.log(votes / votes.mean(axis=0)))
    assert np.abs(softmax(factors * scores + offsets) - balanced).mean() < 0.01
