"""The regression methods on one core, beside scikit-learn.

`network` is timed over whole fits, with standardising and pruning. MLPRegressor has the same
layers, batches of 32, Adam and float32 data; it does the same work at every step, so it is timed
on some hundreds of them. The baselines are timed on a fit, with its tuning, and 2000 predictions.
"""

import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale

from benchmarks.timing import print_table, timed
from simstudy.networks.recipe import BATCH
from simstudy.regressions.kind import RegressionTarget
from simstudy.regressions.methods import LeastSquares, NearestNeighbours, Networks
from simstudy.regressions.truths import Friedman1

TARGET = RegressionTarget(Friedman1(dimension=8), 8)
SHALLOW = {"depth": 3, "width": 32, "epochs": 100, "pruning": "budget"}
"""As in configs/regression.yaml."""
PEER_STEPS = 600


def steps(n, options):
    x, y = TARGET.draw(n, np.random.default_rng(n))
    method = Networks(networks=max(1, 2000 // n), **options)
    recipe = method.recipe(8, n, n)
    ours = timed(partial(method.fit, x, y, 0))[0]
    ours /= method.networks * (recipe.steps + recipe.batches)
    epochs = -(-PEER_STEPS // recipe.batches)
    layers = (recipe.width,) * recipe.depth
    peer = MLPRegressor(hidden_layer_sizes=layers, batch_size=BATCH, random_state=0)
    peer.set_params(max_iter=epochs, n_iter_no_change=epochs)
    theirs = timed(partial(peer.fit, scale(x).astype("f4"), scale(y).astype("f4")))[0]
    theirs /= peer.n_iter_ * recipe.batches
    shape = f"{recipe.depth} x {recipe.width}"
    return f"{n} | {shape} | {1e6 * ours:.1f} | {1e6 * theirs:.0f} | {theirs / ours:.0f}"


def baselines(n):
    x, y = TARGET.draw(n, np.random.default_rng(n))
    new = TARGET.draw(2000, np.random.default_rng(0))[0]
    search = GridSearchCV(
        KNeighborsRegressor(algorithm="brute"), {"n_neighbors": 2 ** np.arange(6)}
    )
    pairs = {
        "`knn` | `GridSearchCV` over six k": (NearestNeighbours(), search),
        "`linear` | `LinearRegression`": (LeastSquares(), LinearRegression()),
    }
    for name, pair in pairs.items():
        ours, theirs = (
            min(timed(lambda m=m: m.fit(x, y).predict(new))[0] for _ in range(2)) for m in pair
        )
        yield f"{n} | {name} | {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.1f}"


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    Networks(networks=1, epochs=20).fit(*TARGET.draw(200, np.random.default_rng(0)), 0)  # compiles
    rows = [steps(n, options) for options in (SHALLOW, {}) for n in (200, 1000, 5000)]
    print_table("Microseconds per step", "n | layers | `network` | `MLPRegressor` | ratio", rows)
    rows = [row for n in (200, 5000) for row in baselines(n)]
    print_table("Milliseconds", "n | method | scikit-learn | ours | theirs | ratio", rows)


if __name__ == "__main__":
    main()
