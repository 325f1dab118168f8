"""A baseline: many dense networks stacked in one TensorFlow graph, the loop compiled by XLA.

It applies masks but never updates them, and all networks share a batch order. Both favour it.
"""

import numpy as np

from benchmarks.timing import timed
from simstudy.networks.keras_engine import tf
from simstudy.networks.recipe import BATCH, BETA_1, BETA_2, EPSILON, L2, step_sizes


def seconds_per_step(recipe, x, y, networks, steps):
    """The CPU time of one step of one network, compilation left out."""
    rng = np.random.default_rng(0)
    initial = [recipe.initial(rng) for _ in range(networks)]
    weights = [np.stack(layer) for layer in zip(*(one.weights for one in initial), strict=True)]
    biases = [np.stack(b)[:, None] for b in zip(*(one.biases for one in initial), strict=True)]
    masks = [tf.constant(rng.random(matrix.shape) > 0.25, tf.float32) for matrix in weights]
    values = [tf.Variable(array) for array in weights + biases]
    first, second = ([tf.Variable(tf.zeros_like(v)) for v in values] for _ in range(2))

    def loss(inputs, responses):
        matrices = values[: len(weights)]
        for matrix, bias in zip(matrices, values[len(weights) :], strict=False):
            inputs = tf.nn.relu(inputs @ matrix + bias)
        error = tf.reduce_sum(tf.square(inputs @ matrices[-1] - responses)) / BATCH
        return error + L2 * tf.add_n([tf.reduce_sum(tf.square(w)) for w in matrices[1:-1]])

    @tf.function(jit_compile=True)
    def run(inputs, responses, rates, masks):
        for step in tf.range(steps):
            with tf.GradientTape() as tape:
                total = loss(inputs[step][None], responses[step])
            for i, gradient in enumerate(tape.gradient(total, values)):
                first[i].assign(BETA_1 * first[i] + (1 - BETA_1) * gradient)
                second[i].assign(BETA_2 * second[i] + (1 - BETA_2) * gradient * gradient)
                moved = values[i] - rates[step] * first[i] / (tf.sqrt(second[i]) + EPSILON)
                values[i].assign(moved * masks[i] if i < len(masks) else moved)

    rows = rng.integers(len(x), size=(steps, BATCH))
    arrays = x[rows], y[rows, None], step_sizes(np.arange(1, steps + 1))
    data = [tf.constant(array, tf.float32) for array in arrays]

    def work():
        run(*data, masks)
        return values[0].numpy()

    work()
    return timed(work)[0] / (steps * networks)
