"""study.json, which describes the study of an output folder."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from simstudy.columns import Layout


def read_study(folder: Path) -> dict[str, Any]:
    """Read study.json, in today's shape whatever its format."""
    path = folder / "study.json"
    try:
        study: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error
    config = study["config"] = complete_config(study.get("config", {}))
    if "kind" not in study:
        study["kind"] = asdict(Layout.of_format_1(config))
    for key in ("imprecise", "kept", "not_reproducible"):
        study.setdefault(key, [])
    return study


def complete_config(config: dict[str, Any]) -> dict[str, Any]:
    """Add the keys that a config of format 1 lacks."""
    config.setdefault("report", {"metric": None, "reference": None})
    for entry in (*config.get("targets", []), *config.get("methods", [])):
        entry.setdefault("stem", entry["label"])
        entry.setdefault("swept", {})
    return config
