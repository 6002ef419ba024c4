"""Reading YAML within limits, so that a small file cannot take a machine's time or memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from sedkit.core.errors import InputError
from sedkit.core.files import PathLike

MAX_BYTES = 1 << 18
MAX_DEPTH = 32
MAX_VALUES = 100_000  # with each alias counted as all that it stands for


@dataclass
class _Node:
    anchor: str | None = None
    keys: set[str] | None = None
    """Those seen so far, in a mapping."""
    children: int = 0
    values: int = 1
    depth: int = 0


def read_yaml(path: PathLike) -> Any:
    path = Path(path)
    if path.is_dir() or not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    with path.open("rb") as file:
        return parse_yaml(file.read(MAX_BYTES + 1), path)


def parse_yaml(text: str | bytes, source: object) -> Any:
    """Plain values only; None for an empty text. `source` names the text in messages."""
    if len(text) > MAX_BYTES:
        raise InputError(
            f"{source}: is over {MAX_BYTES >> 10} KiB, the limit for YAML. Shorten it."
        )
    try:
        _check(text, source)
        return yaml.safe_load(text)
    except InputError:
        raise
    # PyYAML lets Python's own errors through for a date or tagged value that it cannot build.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        problem = " ".join(str(getattr(error, "problem", error)).split())[:200]
        raise InputError(f"{where}: not valid YAML ({problem}).") from error


def _check(text: str | bytes, source: object) -> None:
    """Measure the document as its aliases would expand it, without building anything."""
    parents, anchored = [_Node()], dict[str | None, _Node]()

    def refuse(event: Any, problem: str) -> InputError:
        return InputError(f"{source}, line {event.start_mark.line + 1}: {problem}")

    for event in yaml.parse(text, yaml.SafeLoader):
        node = None
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            parents.append(_Node(event.anchor, set() if is_mapping else None))
        elif isinstance(event, yaml.CollectionEndEvent):
            node = parents.pop()
        elif isinstance(event, yaml.AliasEvent):
            if any(parent.anchor == event.anchor for parent in parents):
                raise refuse(event, f"the alias *{event.anchor} holds itself. Remove the loop.")
            node = anchored.get(event.anchor, _Node())
        elif isinstance(event, yaml.ScalarEvent):
            node, keys = _Node(event.anchor), parents[-1].keys
            if keys is not None and parents[-1].children % 2 == 0 and event.value != "<<":
                if event.value in keys:
                    raise refuse(event, f"the key '{event.value}' is given twice. Keep one.")
                keys.add(event.value)
        parent = parents[-1]
        if node:
            anchored[node.anchor] = node
            parent.children += 1
            parent.values += node.values
            parent.depth = max(parent.depth, node.depth + 1)
        if len(parents) + parent.depth > MAX_DEPTH + 2:
            raise refuse(event, f"is nested over {MAX_DEPTH} levels deep. Flatten it.")
        if parent.values > MAX_VALUES:
            raise refuse(
                event, f"holds over {MAX_VALUES:,} values once aliases are expanded. Use fewer."
            )
