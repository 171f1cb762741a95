"""JSON and YAML. An error is a ValueError that gives the line."""

import json
import re
from itertools import chain
from typing import Any

import rapidjson
import yaml

_MOST_YAML_VALUES = 500_000
_MOST_LEVELS = 64
_TOO_DEEP = f"its values are nested more than {_MOST_LEVELS} levels deep, which is the limit"


def load_json(text: str) -> Any:
    """Comments and trailing commas are allowed. NaN and Infinity, which Python's tools write, become null."""
    try:
        document = rapidjson.loads(text, parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)
    except (rapidjson.JSONDecodeError, RecursionError) as error:
        offset, reason = re.findall(r"offset (\d+): (.*)", str(error))[0]
        before = text.encode()[: int(offset)].decode(errors="ignore")
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        raise ValueError(f"line {line} column {column}: {reason.rstrip('.!')}") from None
    _check_depth(document)
    if "NaN" in text or "Infinity" in text:
        return json.loads(json.dumps(document), parse_constant=lambda _: None)
    return document


def load_yaml(text: str, typed: bool = False) -> Any:
    """Unless `typed`, every value stays text, so that class names such as `no`, `010` and `1.10` are kept."""
    try:
        _check_nodes(yaml.compose(text, yaml.BaseLoader))
        document = yaml.load(text, yaml.SafeLoader if typed else yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        lines = dict.fromkeys(str(mark.line + 1) for mark in (error.context_mark, error.problem_mark) if mark)
        advice = "indent with spaces, and put Windows paths in single quotes"
        raise ValueError(f"line {' to '.join(lines)}: {error.problem}; {advice}") from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    _check_depth(document)
    return document


def _check_depth(document: Any) -> None:
    """Deeper values would overflow the stack of whatever copies or stores them later."""
    level = [[document]]
    for _ in range(_MOST_LEVELS + 1):
        values = chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        level = [value for value in values if type(value) in (dict, list)]
    if level:
        raise ValueError(_TOO_DEEP)


def _check_nodes(root: yaml.Node | None) -> None:
    """Refuse what PyYAML accepts: a repeated key, and aliases that make a short file stand for a huge one."""
    nodes = [root]
    for node in nodes:
        if len(nodes) > _MOST_YAML_VALUES:
            raise ValueError(f"it expands to more than {_MOST_YAML_VALUES} values")
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            keys: dict[str, yaml.Node] = {}
            for key, value in node.value:
                nodes += key, value
                if isinstance(key, yaml.ScalarNode) and keys.setdefault(key.value, key) is not key:
                    lines = f"lines {keys[key.value].start_mark.line + 1} and {key.start_mark.line + 1}"
                    raise ValueError(f"`{key.value}` is given twice, on {lines}; keep one")
