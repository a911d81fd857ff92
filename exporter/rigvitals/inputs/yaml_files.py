"""YAML that users write: bounded in size and depth, with a line number for every key."""

from pathlib import Path

import yaml

from rigvitals.errors import InputError
from rigvitals.inputs.documents import Mapping, read_document

_MAX_DEPTH = 20
_MAX_VALUES = 10_000  # with aliases written out
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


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
