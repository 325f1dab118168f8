"""The recipe in TensorFlow and tensorflow-model-optimization, as the authors trained."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from simstudy.contracts import Array
from simstudy.networks.quiet import import_quietly
from simstudy.networks.recipe import (
    BATCH,
    BETA_1,
    BETA_2,
    EPSILON,
    L2,
    LEARNING_RATE,
    Parameters,
    Recipe,
)

tf = import_quietly("tensorflow")
keras = import_quietly("tf_keras")  # tfmot cannot wrap the layers of Keras 3
sparsity = import_quietly("tensorflow_model_optimization").sparsity.keras


def fit(
    recipe: Recipe,
    x: Array,
    y: Array,
    initial: Parameters,
    orders: Iterator[Array],
    callbacks: tuple[Any, ...] = (),
) -> Parameters:
    """Train from these parameters, in these orders. `callbacks` watch the epochs under pruning."""
    # Keras rounds the learning rate and the penalty's weight to its global precision.
    before = keras.backend.floatx()
    keras.backend.set_floatx(recipe.dtype)
    try:
        return _fit(recipe, x, y, initial, orders, callbacks)
    finally:
        keras.backend.set_floatx(before)


def _fit(
    recipe: Recipe,
    x: Array,
    y: Array,
    initial: Parameters,
    orders: Iterator[Array],
    callbacks: tuple[Any, ...],
) -> Parameters:
    layers = _dense_layers(recipe)
    plain = _model(recipe, layers)
    for layer, matrix, bias in zip(layers, initial.weights, [*initial.biases, None], strict=True):
        layer.set_weights([matrix] if bias is None else [matrix, bias])
    _run(plain, recipe, x, y, orders, 1, [])

    if (schedule := recipe.schedule) is None:
        _run(plain, recipe, x, y, orders, recipe.epochs, [*callbacks])
        masks = [np.ones(shape, bool) for shape in recipe.shapes]
    else:
        # tfmot refuses a sparsity of 1, to which a tiny budget rounds; 1 - 1e-9 is 1 in float32.
        final = min(schedule.final, 1 - 1e-9)
        decay = sparsity.PolynomialDecay(
            schedule.initial, final, 0, schedule.end_step, power=3, frequency=schedule.frequency
        )
        wrapped = [sparsity.prune_low_magnitude(one, decay) for one in layers]
        counter = sparsity.UpdatePruningStep()
        _run(_model(recipe, wrapped), recipe, x, y, orders, recipe.epochs, [counter, *callbacks])
        masks = [layer.pruning_vars[0][1].numpy() != 0 for layer in wrapped]
    return Parameters(
        [layer.kernel.numpy() for layer in layers],
        [layer.bias.numpy() for layer in layers[:-1]],
        masks,
    )


def _dense_layers(recipe: Recipe) -> list[Any]:
    bound = (lambda w: tf.clip_by_value(w, -1, 1)) if recipe.bounded_weights else None
    return [
        keras.layers.Dense(
            outputs,
            activation="relu" if index < recipe.depth else None,
            use_bias=index < recipe.depth,
            kernel_initializer="zeros",
            kernel_regularizer=keras.regularizers.L2(L2) if 0 < index < recipe.depth else None,
            kernel_constraint=bound,
            bias_constraint=bound,
        )
        for index, (_, outputs) in enumerate(recipe.shapes)
    ]


def _model(recipe: Recipe, layers: list[Any]) -> Any:
    return keras.Sequential([keras.Input((recipe.dimension,)), *layers])


def _run(
    model: Any,
    recipe: Recipe,
    x: Array,
    y: Array,
    orders: Iterator[Array],
    epochs: int,
    callbacks: list[Any],
) -> None:
    """Train for some epochs with a new Adam."""
    points, responses = tf.constant(x), tf.constant(y[:, None])
    batches = (
        tf.data.Dataset.from_generator(
            lambda: islice(orders, epochs), output_signature=tf.TensorSpec([len(x)], tf.int64)
        )
        .flat_map(lambda order: tf.data.Dataset.from_tensor_slices(order).batch(BATCH))
        .map(lambda rows: (tf.gather(points, rows), tf.gather(responses, rows)))
    )
    model.compile(keras.optimizers.Adam(LEARNING_RATE, BETA_1, BETA_2, EPSILON), loss="mse")
    model.fit(
        batches, epochs=epochs, steps_per_epoch=recipe.batches, callbacks=callbacks, verbose=0
    )
