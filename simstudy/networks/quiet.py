"""Imports TensorFlow's packages without their log lines."""

import os
from importlib import import_module
from typing import Any


def import_quietly(name: str) -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its notice ignores the log level
    return import_module(name)
