"""Files that users write: bounded in size and depth, with a line number for every key."""

from collections import abc
from pathlib import Path
from typing import Any

import yaml

from rigvitals.errors import InputError, suggest
from rigvitals.inputs import values
from rigvitals.inputs.text import encoding_of

MAX_BYTES = 1 << 20
_MAX_DEPTH = 20
_MAX_VALUES = 10_000  # with aliases written out


class Mapping(dict[str, object]):
    """A YAML mapping. Every scalar in it is text, or None for null: the setting decides what it means."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, str] = {}


def read_document(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than 1 MiB; is it the right file?")
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def read_yaml(path: Path) -> Mapping:
    text = read_document(path)
    try:
        _check_size(text, path)
        node = yaml.compose(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        words = ", ".join(filter(None, (error.context, error.problem)))
        tab = "\t" in "".join(text.splitlines()[line - 1 : line])
        fix = "indent with spaces, not tabs" if tab else "check the indentation and the quotes"
        raise InputError(f"{path}:{line}: not valid YAML ({words}); {fix}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: holds control characters; save it as plain UTF-8 text") from None
    content = None if node is None else _convert(node, path)
    if not isinstance(content, Mapping | None):
        raise InputError(f"{path}:1: expected lines of the form 'key: value'")
    return content or Mapping()


_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _check_size(text: str, path: Path) -> None:
    """On the stream of events, before anything recurses or expands an alias."""
    count = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = _MAX_VALUES  # an alias from within would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if count > _MAX_VALUES or len(opened) > _MAX_DEPTH:
            limit = f"{_MAX_DEPTH} levels" if len(opened) > _MAX_DEPTH else f"{_MAX_VALUES} values with its aliases"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(f"{path}:{line}: more than {limit}; is it the right file?")


def _convert(node: yaml.Node, path: Path) -> object:
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, path) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        return None if node.tag.endswith(":null") else node.value
    mapping = Mapping()
    for key, value in node.value:
        place = f"{path}:{key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{place}: a key must be a plain name")
        if key.value in mapping:
            first = mapping.places[key.value].rpartition(":")[2]
            raise InputError(f"{place}: duplicate key {key.value[:60]!r}, also on line {first}; keep one")
        mapping[key.value], mapping.places[key.value] = _convert(value, path), place
    return mapping


def read_mapping(mapping: Mapping, readers: abc.Mapping[str, abc.Callable[[object], Any]]) -> dict[str, Any]:
    for key in mapping:
        if key not in readers:
            raise InputError(f"{mapping.places[key]}: unknown key {values.shown(key)}; {suggest(key, readers)}")
    return {k: read_value(f"{mapping.places[k]}: {k}", readers[k], v) for k, v in mapping.items() if v is not None}


def read_value(place: str, read: abc.Callable[[object], Any], value: object) -> Any:
    try:
        return read(value)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
