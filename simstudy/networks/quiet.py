"""Imports TensorFlow's packages without their log lines."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from simstudy.errors import InputError


def require_tensorflow() -> None:
    if find_spec("tensorflow") is None:
        raise InputError(
            "Keras networks need TensorFlow, which is not installed; Intel Macs cannot have it"
        )


def import_quietly(name: str) -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its notice ignores the log level
    # A .keras file is the same with every backend, so any that is installed will do.
    backend = os.environ.get("KERAS_BACKEND")
    if not (backend and find_spec(backend) and find_spec("keras")):
        require_tensorflow()
        os.environ["KERAS_BACKEND"] = "tensorflow"
    return import_module(name)
