"""openSMILE's ComParE set with an SVM or a ridge regression, on the folds of one of our studies."""

import itertools

import numpy as np
import opensmile
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from studies import SEEDS

from emonb import budgets
from emonb._runtime import cache
from emonb.systems.acoustic.rating import Scale


def compare_features(corpus):
    smile = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.Functionals)
    paths = [clip.path for clip in corpus.clips]
    key = cache.digest("ComParE", opensmile.__version__, list(map(cache.file_digest, paths)))
    return cache.Store().remember(key, lambda: np.nan_to_num(smile.process_files(list(map(str, paths))).to_numpy()))


def compare(of, per_class=None, seed=0, centre=False, self_train=False):
    """ComParE 2016 from the untouched files, standardised, with a class-balanced linear SVM at C = 0.01.

    With `centre`, each training speaker's mean is taken away, also from their test clips. With `self_train`, the SVM
    labels the unlabelled clips, and is trained again on the surest half of each class. With either, the unlabelled
    clips count in the standardising.
    """
    X, y = compare_features(of.corpus), of.corpus.crisp

    def work(fold):
        bought = budgets.starting_labels(of, fold, per_class or len(y), seed).bought.any(axis=1)
        rows, others, speakers = fold.train[bought], fold.train[~bought], of.corpus.speakers
        Z = StandardScaler().fit(X[fold.train if centre or self_train else rows]).transform(X)
        for name in set(speakers[fold.train]) if centre else ():
            Z[speakers == name] -= Z[fold.train[speakers[fold.train] == name]].mean(axis=0)
        gram, svm = Z @ Z[fold.train].T, SVC(C=0.01, kernel="precomputed", class_weight="balanced")
        used, labels = bought.copy(), y[fold.train] * bought
        svm.fit(gram[rows][:, used], labels[used])
        if self_train:
            scores = svm.decision_function(gram[others][:, used])
            for c in range(scores.shape[1]):
                own = np.flatnonzero(scores.argmax(axis=1) == c)
                surest = np.flatnonzero(~bought)[own[np.argsort(-scores[own, c])[: len(own) // 2]]]
                used[surest], labels[surest] = True, c
            svm.fit(gram[fold.train[used]][:, used], labels[used])
        return np.eye(y.max() + 1)[svm.predict(gram[fold.test][:, used])]

    return of.pool(of.each_fold(work))


def peer_with_unlabelled(of, per_class):
    """The UAR for each seed of whichever use of the names and the unlabelled clips serves the peer best."""
    ways = itertools.product([False, True], repeat=2)
    return max(([compare(of, per_class, s, *way).uar for s in SEEDS] for way in ways), key=np.mean)


def ridge_peer(of):
    """ComParE, standardised, with a ridge penalty chosen by leaving clips out: as it is, and with our calibration."""
    X, y = compare_features(of.corpus), of.corpus.ratings[:, 0]

    def work(fold):
        Z = StandardScaler().fit(X[fold.train]).transform(X.astype(float))
        ridge = RidgeCV(np.logspace(1, 6, 11), scoring="neg_mean_squared_error", store_cv_results=True)
        value, mean = ridge.fit(Z[fold.train], y[fold.train]).predict(Z[fold.test]), y[fold.train].mean()
        held_out = ridge.cv_results_[:, list(ridge.alphas).index(ridge.alpha_)]
        scale = Scale.fit(y[fold.train], np.array([held_out - held_out.mean()] * 2))
        return np.repeat(value, 3).reshape(-1, 1, 3), scale.estimates(value - mean, np.zeros(len(value)), 1.0)[:, None]

    return [of.pool(parts) for parts in zip(*of.each_fold(work))]
