"""`--set KEY=VALUE`: changes to a config's plain data, made before it is validated."""

from collections.abc import Collection
from typing import Any

from simstudy.config.yamlfile import Document, entry_title, parse_yaml
from simstudy.errors import InputError, suggest


def override(document: Document, assignment: str, lists: Collection[str] = ()) -> None:
    """`lists` are the keys that hold entries, where one value may stand for a list of one."""
    key, equals, text = assignment.partition("=")
    # A label may hold "=" inside brackets, as in Est(k=5).
    while key.count("(") > key.count(")") and "=" in text:
        rest, _, text = text.partition("=")
        key += "=" + rest
    key = key.strip()
    if not equals or not all(key.split(".")):
        raise InputError(f"--set {assignment}: write KEY=VALUE, as in replicates=5")
    value = parse_yaml(text, f"--set {key}").data
    head, _, tail = key.partition(".")
    if head in lists and tail and not isinstance(document.data.get(head), list):
        document.data[head] = [document.data[head]] if head in document.data else []
    try:
        _assign(document.data, key, value)
    except LookupError as error:
        raise InputError(f"--set {key}: {error.args[0]}") from None
    document.overridden.append(key)


def _assign(node: Any, key: str, value: Any) -> None:
    if isinstance(node, list):
        _assign_in_entry(node, key, value)
        return
    head, _, tail = key.partition(".")
    if not isinstance(node, dict):
        raise LookupError(f"'{head}' cannot be set inside the single value {node!r}")
    if not tail:
        node[int(head) if head.isdecimal() else head] = value
        return
    if node.get(head) is None:
        node[head] = {}
    _assign(node[head], tail, value)


def _assign_in_entry(entries: list[Any], key: str, value: Any) -> None:
    """Find the entry by its label or name, which may hold dots, or by a plug-in's class name."""
    titles = [entry_title(entry) for entry in entries]
    matches = [
        (len(prefix), index)
        for index, title in enumerate(titles)
        for prefix in (title, title.rpartition(":")[2])
        if key.lower().startswith(prefix.lower() + ".")
    ]
    if not matches:
        head = key.partition(".")[0]
        if head.lower() in map(str.lower, titles):
            raise LookupError(f"add the option to change, as in {head}.OPTION=VALUE")
        raise LookupError(f"no entry is labelled '{head}'; {suggest(head, titles)}")
    longest = max(matches)[0]
    for index in {index for length, index in matches if length == longest}:
        if not isinstance(entries[index], dict):
            entries[index] = {"name": entries[index]}
        _assign(entries[index], key[longest + 1 :], value)
