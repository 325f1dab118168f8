"""Keras's backend may be another than TensorFlow, and TensorFlow may be missing."""

import os

import pytest

from simstudy.networks import Training, quiet


@pytest.mark.parametrize(
    ("installed", "used"), [({"tensorflow"}, "tensorflow"), ({"tensorflow", "torch"}, "torch")]
)
def test_a_backend_that_is_not_installed_gives_way(monkeypatch, installed, used):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setattr(quiet, "find_spec", {"keras", *installed}.__contains__)
    monkeypatch.setattr(quiet, "import_module", lambda name: os.environ["KERAS_BACKEND"])
    assert quiet.import_quietly("keras") == used


def test_without_tensorflow_only_its_features_are_refused(monkeypatch):
    monkeypatch.setattr(quiet, "find_spec", lambda name: None)
    assert Training().recipe(2, 50, 50).demand().seconds > 0
    with pytest.raises(ValueError, match="need TensorFlow"):
        Training(engine="keras").recipe(2, 50, 50).demand()
    with pytest.raises(ValueError, match="need TensorFlow"):
        quiet.import_quietly("keras")
