"""A network as a Keras 3 file."""

from pathlib import Path

import numpy as np

from simstudy.networks.quiet import import_quietly
from simstudy.networks.recipe import Parameters


def save_keras(parameters: Parameters, output_bound: float, path: Path, offset: float = 0) -> None:
    """Write plain Dense layers, with `offset` added to the output. A finite bound F adds one."""
    keras = import_quietly("keras")
    *hidden, last = parameters.weights
    stack = [("relu", [*pair]) for pair in zip(hidden, parameters.biases, strict=True)]
    if np.isfinite(output_bound):
        # clip(u, -F, F) = relu(u) - relu(-u) - relu(u - F) + relu(-u - F)
        signs, shifts = np.array([1, -1, 1, -1]), np.array([0, 0, -output_bound, -output_bound])
        stack.append(("relu", [last * signs, offset * signs + shifts]))
        last, offset = np.array([[1], [-1], [-1], [1]]), 0
    stack.append(("linear", [last, np.array([offset])] if offset else [last]))

    dtype = hidden[0].dtype.name
    model = keras.Sequential([keras.Input((len(hidden[0]),), dtype=dtype)])
    for activation, arrays in stack:
        layer = keras.layers.Dense(
            arrays[0].shape[1], activation, use_bias=len(arrays) == 2, dtype=dtype
        )
        model.add(layer)
        layer.set_weights(arrays)
    model.save(path)
