"""Keeping several estimates' arrays in one flat State."""

from simstudy.contracts import State


def nest(prefix: str, state: State) -> State:
    """Put every name under a prefix."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def part(prefix: str, state: State) -> State:
    """Take out what `nest` put under a prefix."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in state.items() if name.startswith(start)}
