"""A network as a Keras 3 file."""

from pathlib import Path

import numpy as np

from simstudy.networks.quiet import import_quietly
from simstudy.networks.recipe import Parameters


def save_keras(parameters: Parameters, output_bound: float, path: Path) -> None:
    """Write plain Dense layers. A finite output bound F adds one."""
    keras = import_quietly("keras")
    *hidden, last = parameters.weights
    stack = [("relu", [*pair]) for pair in zip(hidden, parameters.biases, strict=True)]
    if np.isfinite(output_bound):
        # clip(u, -F, F) = relu(u) - relu(-u) - relu(u - F) + relu(-u - F)
        shifts = np.array([0, 0, -output_bound, -output_bound])
        stack.append(("relu", [last * np.array([1, -1, 1, -1]), shifts]))
        last = np.array([[1], [-1], [-1], [1]])
    stack.append(("linear", [last]))

    dtype = hidden[0].dtype.name
    model = keras.Sequential([keras.Input((len(hidden[0]),), dtype=dtype)])
    for activation, arrays in stack:
        layer = keras.layers.Dense(
            arrays[0].shape[1], activation, use_bias=len(arrays) == 2, dtype=dtype
        )
        model.add(layer)
        layer.set_weights(arrays)
    model.save(path)
