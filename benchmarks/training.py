"""Training on one core, beside Keras with tfmot and a stacked XLA trainer.

The compiled engine trains whole networks, SD and FD, on every setting of the paper. The others do
the same work at every step, so they are timed on a stretch after their graphs are built. All
run in float32, and Keras also in float64, as the authors ran it.
"""

import time
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from numba import njit

import simstudy
from benchmarks import stacked_xla
from benchmarks.timing import print_table, timed
from simstudy.networks import Training, keras_engine, train
from simstudy.networks.recipe import BATCH, Parameters
from simstudy.networks.steps import run_steps
from simstudy.networks.tiles import Tiles
from simstudy.numerics import simd

DENSITIES = ["NBm", "NBs", "BTm", "BTs", "copula"]
DIMENSIONS = [4, 12]
NETWORKS = {200: 20, 1000: 5, 5000: 2, 25_000: 1}
"""Networks timed for each density, dimension and method, by sample size."""
KERAS_STEPS = 700


def problem(name, dimension, n, method):
    x = simstudy.density(name, dimension=dimension).sample(n, np.random.default_rng(n))
    data = simstudy.estimator(method).responses(x)
    return Training().recipe(dimension, n, len(data.x)), data.x, data.y


def compiled(dimension, n):
    """Mean seconds per step, over whole trainings; and the steps of one SD and one FD network."""
    seconds, steps = 0.0, 0
    for seed, (name, method) in enumerate(product(DENSITIES, ["SD", "FD"])):
        recipe, x, y = problem(name, dimension, n, method)
        for rng in np.random.default_rng(seed).spawn(NETWORKS[n]):
            seconds += timed(partial(train, recipe, x, y, rng))[0]
            steps += recipe.steps + recipe.batches
    return seconds / steps, steps / (len(DENSITIES) * NETWORKS[n])


def keras(recipe, x, y):
    """Seconds per step, over whole epochs under pruning but the first."""
    clock = []

    class Stretch(keras_engine.keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            clock.append(time.process_time())
            self.model.stop_training = epoch * recipe.batches >= KERAS_STEPS

    rng = np.random.default_rng(0)
    data = x.astype(recipe.dtype), y.astype(recipe.dtype)
    keras_engine.fit(recipe, *data, recipe.initial(rng), recipe.orders(rng), (Stretch(),))
    return (clock[-1] - clock[0]) / ((len(clock) - 1) * recipe.batches)


def stacked(recipe, x, y):
    """Seconds per step with the better of two stack heights: a lower one stays in the cache."""
    steps = max(4, 10**6 // recipe.parameters)
    return min(stacked_xla.seconds_per_step(recipe, x, y, k, steps * 50 // k) for k in (5, 50))


@njit
def multiply_add(values, rounds):
    """16 independent chains of 16 lanes: as many multiply-adds as the core can start."""
    total = simd.load(values, 0, 256)
    for _ in range(rounds):
        total = simd.fma(total, values[0], values[1])
    simd.store(values, 0, total)


def against_peak():
    """The plain kernel's rate in its three matrix products, with Adam's time counted against it."""
    multiply_add(np.full(256, 0.5, np.float32), 1)
    peak = 512 * 10**8 / timed(lambda: multiply_add(np.full(256, 0.5, np.float32), 10**8))[0]
    rows = []
    for n in NETWORKS:
        recipe, x, y = problem("NBs", 4, n, "FD")
        rng, steps = np.random.default_rng(0), 3 * 10**8 // recipe.parameters
        # Positive parameters that a learning rate of 0 keeps so: all units fire, none is skipped.
        initial = recipe.initial(rng)
        weights = [abs(matrix) / abs(matrix).sum(axis=0) for matrix in initial.weights]
        net = Tiles.pack(Parameters(weights, [abs(bias) for bias in initial.biases]))
        data = x.astype("f4"), y.astype("f4"), rng.integers(n, size=(steps, BATCH))
        work = partial(run_steps, net, *data, np.zeros(steps, "f4"), 0, 0.0, False, True)
        rate = steps * BATCH * (6 * recipe.sizes.sum() - 2 * recipe.sizes[0]) / timed(work)[0]
        rows.append(f"{n} | {recipe.width} | {rate / 1e9:.0f} | {rate / peak:.0%}")
    title = f"The kernel without shortcuts, against a peak of {peak / 1e9:.0f} GFLOP/s"
    print_table(title, "n | width | GFLOP/s | of peak", rows)


def main():
    keras_engine.tf.get_logger().setLevel("ERROR")  # each stack is rightly traced anew
    keras_engine.tf.config.threading.set_intra_op_parallelism_threads(1)
    keras_engine.tf.config.threading.set_inter_op_parallelism_threads(1)
    train(*problem("NBs", 4, 200, "FD"), np.random.default_rng(0))  # compiles
    rows, totals, all_steps = [], np.zeros(4), 0
    by_size = {n: np.zeros(4) for n in NETWORKS}
    for n, dimension in product(NETWORKS, DIMENSIONS):
        ours, steps = compiled(dimension, n)
        recipe, x, y = problem("NBs", dimension, n, "FD")
        double = keras(replace(recipe, dtype="float64"), x, y)
        times = np.array([ours, double, keras(recipe, x, y), stacked(recipe, x, y)])
        totals, all_steps = totals + steps * times, all_steps + steps
        rows.append(row(f"{n} | {dimension}", times))
        by_size[n] += times / len(DIMENSIONS)
    rows += [row(f"{n} | both", times) for n, times in by_size.items()]
    rows.append(row("whole study | both", totals / all_steps))
    header = "n | d | numba | Keras, float64 | Keras, float32 | stacked XLA"
    print_table("Microseconds per network and step (and the ratio to numba)", header, rows)
    against_peak()


def row(label, times):
    ours, *others = 1e6 * times
    return " | ".join([label, f"{ours:.1f}", *(f"{t:.0f} ({t / ours:.0f}x)" for t in others)])


if __name__ == "__main__":
    main()
