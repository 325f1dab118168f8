"""The errors that simstudy raises, and the wording of those that users see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

KeyPath = tuple[str, ...]


class InputError(ValueError):
    """Bad input, found before any work. The command line prints it and exits with status 2."""


class ChangedError(ValueError):
    """A file that results depend on is not what it was. The command line exits with status 1."""


class NeedsFreshWorker(BaseException):
    """Ends a worker in which earlier fits have left something that would harm the next one."""


class ConfigError(InputError):
    """A fault at one key of a config."""

    def __init__(self, problem: str, *path: str) -> None:
        super().__init__(f"{'.'.join(path)}: {problem}" if path else problem)
        self.problem = problem
        self.path = path


@contextmanager
def under(*path: str) -> Iterator[None]:
    """Put `path` in front of the key of any ConfigError raised inside."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(error.problem, *path, *error.path) from error.__cause__


def suggest(word: object, choices: Iterable[str]) -> str:
    """Offer the closest of `choices`, or else list them."""
    by_case = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(str(word).lower(), by_case, n=1):
        return f"did you mean '{by_case[close[0]]}'?"
    return f"the choices are {', '.join(by_case.values())}" if by_case else "none is accepted here"
