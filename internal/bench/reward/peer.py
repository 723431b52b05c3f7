"""State-lift in paper mode, as a user of scikit-learn would write it."""

import harness
import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score


def state_lift(states, actions, labels, folds):
    def held_out_r2(x):
        scores = []
        for fold in range(5):
            test = folds == fold
            model = Ridge(alpha=1.0).fit(x[~test], labels[~test])
            scores.append(r2_score(labels[test], model.predict(x[test])))
        return np.mean(scores)

    def work():
        s, a = np.split(PCA(16).fit_transform(np.vstack([states, actions])), 2)
        blind, full = held_out_r2(a), held_out_r2(np.hstack([a, s, s * a]))
        return [blind, full, full - max(blind, 0)]

    return harness.best_of(work)


harness.serve(state_lift)
