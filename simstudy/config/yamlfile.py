"""Reads YAML as people mean it: 1e6 is a number, 0200 is 200, and no key may come twice."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from simstudy.errors import InputError, KeyPath

MAX_BYTES = 1_000_000
MAX_DEPTH = 40
MAX_ALIASES = 1_000
MAX_VALUES = 200_000

_TAG = "tag:yaml.org,2002:"
_NUMBER = re.compile(
    r"[-+]?(\d[\d_]{0,99}(\.[\d_]*)?|\.\d[\d_]*)([eE][-+]?\d+)?$|[-+]?\.(inf|Inf|INF|nan|NaN|NAN)$"
)


class _Refusal(yaml.MarkedYAMLError):
    def __init__(self, problem: str, mark: Any) -> None:
        super().__init__(problem=problem, problem_mark=mark)


class _Loader(yaml.SafeLoader):
    """Has limits, and only decimal numbers: no octal, base 60 or dates."""

    def __init__(self, content: bytes | str) -> None:
        super().__init__(content)
        self.depth = self.aliases = self.values = 0
        self.text = self.buffer  # decoded, and whole until the scanner starts

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        self.aliases += self.check_event(yaml.AliasEvent)
        self.depth += 1
        if self.aliases > MAX_ALIASES:
            raise _Refusal(f"more than the limit of {MAX_ALIASES:,} aliases", mark)
        self.count(self.depth, mark)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def count(self, depth: int, mark: Any) -> None:
        self.values += 1
        if depth > MAX_DEPTH:
            raise _Refusal(f"nested deeper than the limit of {MAX_DEPTH} levels", mark)
        if self.values > MAX_VALUES:
            raise _Refusal(f"more than the limit of {MAX_VALUES:,} values, aliases expanded", mark)


def _number(loader: _Loader, node: Any) -> int | float:
    text = node.value.replace("_", "").lower()
    if text.lstrip("+-").isdigit():
        return int(text)
    value = float(text.replace(".inf", "inf").replace(".nan", "nan"))
    # 1e3 and 2.5e4 are how counts are typed, so they must give the same keys as 1000 and 25000.
    return int(value) if "e" in text and value.is_integer() and abs(value) < 2**53 else value


_Loader.yaml_implicit_resolvers = {
    first: [pair for pair in pairs if pair[0].removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("!number", _NUMBER, list("+-.0123456789"))
_Loader.add_constructor("!number", _number)


class _Dumper(yaml.SafeDumper):
    """Puts quotes around text, such as 1e3, that the loader would take for a number."""


_Dumper.add_implicit_resolver("!number", _NUMBER, list("+-.0123456789"))
_SCALAR_TAGS = {"!number", *(_TAG + name for name in ("str", "bool", "null", "int", "float"))}


@dataclass
class Document:
    """Plain data, and the line on which each key stood."""

    data: Any
    origin: str = "config"
    lines: dict[KeyPath, int] = field(default_factory=dict)
    overridden: list[str] = field(default_factory=list)
    content: bytes = b""
    """The file as it was read."""

    def place(self, path: KeyPath) -> str:
        """Name the file, and the line of `path` or of the nearest key above it."""
        dotted = ".".join(path).lower() + "."
        if any(dotted.startswith(key.lower() + ".") for key in self.overridden):
            return f"{self.origin} with --set"
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.origin}, line {self.lines[path]}" if path else self.origin


def entry_title(entry: Any) -> str:
    """What stands for an item of a list in a dotted key: its label, name or first key."""
    if isinstance(entry, dict):
        entry = entry.get("label", entry.get("name", next(iter(entry), "?")))
    return str(getattr(entry, "__name__", entry))


def read_yaml(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes for a config")
    return replace(parse_yaml(content, str(path)), content=content)


def dump_yaml(data: Any) -> bytes:
    """Write plain data so that `parse_yaml` gives it back."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True).encode()


def parse_yaml(content: bytes | str, origin: str) -> Document:
    try:
        loader = _Loader(content)
        root = loader.get_single_node()
        if root is None:
            return Document(None, origin)
        loader.values = 0
        data, lines = _plain(loader, root, 0)
        return Document(data, origin, lines)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        remedy = "; indent with spaces, not tabs" if "'\\t'" in problem else ""
        if "\xa0" in (text := loader.text):
            at = text.count("\n", 0, text.index("\xa0")) + 1
            remedy += f"; line {at} has a no-break space, which YAML does not take for a space"
        raise InputError(f"{origin}{line}: {problem}{remedy}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{origin}: not plain text ({error.reason}); save it as UTF-8") from None


def _refuse_grouped_digits(node: Any, sizes: bool) -> None:
    """[200, 1,500] is three numbers to YAML. [100,200,500] is three to its writer too."""
    pairs = list(pairwise(node.value if node.flow_style else []))
    tight = [right.start_mark.index - left.end_mark.index == 1 for left, right in pairs]
    for number, (left, right) in enumerate(pairs):
        typed = f"{left.value},{right.value}" if left.tag == right.tag == "!number" else ""
        if tight[number] and re.fullmatch(r"[1-9]\d{0,2},\d{3}", typed):
            small = sizes and len(left.value) == 1
            if small or not all(tight) or right.value.startswith("0"):
                remedy = (
                    f"write {typed} as {typed.replace(',', '')}, or as {typed.replace(',', ', ')}"
                )
                raise _Refusal(f"a comma parts the list, so {remedy}", left.start_mark)


def _plain(
    loader: _Loader, node: Any, depth: int, key: Any = None
) -> tuple[Any, dict[KeyPath, int]]:
    """Build a tree in which nothing is shared, so that overriding one alias leaves the others."""
    loader.count(depth, node.start_mark)
    if isinstance(node, yaml.MappingNode):
        return _mapping(loader, node, depth)
    if isinstance(node, yaml.SequenceNode):
        _refuse_grouped_digits(node, key == "sample_sizes")
        items, lines = [], dict[KeyPath, int]()
        for child in node.value:
            item, inner = _plain(loader, child, depth + 1)
            items.append(item)
            if isinstance(item, str | dict):
                lines |= _below(entry_title(item), child, inner)
        return items, lines
    if node.tag not in _SCALAR_TAGS:
        raise _Refusal(f"the tag {node.tag} is not accepted in a config", node.start_mark)
    try:
        return loader.construct_object(node), {}
    except (ValueError, KeyError, IndexError):
        raise _Refusal(f"'{node.value}' does not fit its tag", node.start_mark) from None


def _mapping(loader: _Loader, node: Any, depth: int) -> tuple[Any, dict[KeyPath, int]]:
    own: dict[Any, Any] = {}
    merged: dict[Any, Any] = {}
    lines: dict[KeyPath, int] = {}
    for key_node, value_node in node.value:
        mark = key_node.start_mark
        value, inner = _plain(loader, value_node, depth + 1, key_node.value)
        if key_node.tag == _TAG + "merge":
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise _Refusal("'<<' must be followed by a mapping", mark)
                merged = part | merged
            continue
        if not isinstance(key_node, yaml.ScalarNode):
            raise _Refusal("a key must be a plain word", mark)
        key = _plain(loader, key_node, depth)[0]
        if key in own:
            first = lines.get((str(key),))
            raise _Refusal(f"the key '{key}' was already given on line {first}; keep one", mark)
        own[key] = value
        lines |= _below(str(key), key_node, inner)
    return merged | own, lines


def _below(key: str, node: Any, inner: dict[KeyPath, int]) -> dict[KeyPath, int]:
    return {(key,): node.start_mark.line + 1} | {(key, *path): at for path, at in inner.items()}
