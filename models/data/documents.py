"""JSON and YAML as people type and paste them. Errors are ValueErrors that give the line."""

import json
import re
from typing import Any

import yaml

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT_OR_GAP = re.compile(rf"({_STRING})|(?<![^\s,\[\]{{}}\"\d])//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)|\xa0")
_LAST_COMMA = re.compile(rf"({_STRING})|(?<![\[{{,]),(?=\s*[\]}}])")
_COMMENT_LINE = re.compile(r"^ *//.*", re.MULTILINE)
_STARTS_AS_JSON = re.compile(r"\s*(?:\{|/\*)")
_CURLY_QUOTED = re.compile("[\u201c\u201e]([^\u201c\u201d]*)[\u201c\u201d]|\u2018([^\u2018]*)\u2019")
_PLAIN_TAGS: dict[type, str] = {
    yaml.ScalarNode: "tag:yaml.org,2002:str",
    yaml.SequenceNode: "tag:yaml.org,2002:seq",
    yaml.MappingNode: "tag:yaml.org,2002:map",
}


def load_json(text: str, **options: Any) -> Any:
    """Also with comments, no-break spaces and a comma after the last item. `options` are those of `json.loads`."""
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError:
        return json.loads(_LAST_COMMA.sub(_blanked, _COMMENT_OR_GAP.sub(_blanked, text)), **options)


def _blanked(match: re.Match[str]) -> str:
    """A string stays, and all else becomes as many spaces, so that an error's line and column are the file's."""
    return match[1] or re.sub(r"[^\n]", " ", match[0])


class _Tolerant(yaml.SafeLoader):
    def scan_plain(self) -> yaml.ScalarToken:
        token = super().scan_plain()
        token.value = token.value.rstrip(", ") or token.value
        if quoted := _CURLY_QUOTED.fullmatch(token.value):
            token.value, token.plain = quoted[1] or quoted[2] or "", False
        return token

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                first, earlier = seen.setdefault(key.value, (key, value))
                if earlier is not value and not (isinstance(value, yaml.ScalarNode) and earlier.value == value.value):
                    lines = f"lines {first.start_mark.line + 1} and {key.start_mark.line + 1}"
                    raise ValueError(f"`{key.value}` is given twice, on {lines}; keep one")
        return node


class _Textual(_Tolerant):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Whatever its tag, a node is text, a list or a mapping."""
        node.tag = _PLAIN_TAGS[type(node)]
        return super().construct_object(node, deep)


class _Typed(_Tolerant):
    """Numbers are read as in YAML 1.2, where 1e-3 is one and 064 is not octal."""

    def construct_decimal(self, node: yaml.ScalarNode) -> int:
        return int(node.value) if re.fullmatch(r"[-+]?\d+", node.value) else self.construct_yaml_int(node)


_Typed.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), None)
_Typed.add_constructor("tag:yaml.org,2002:int", _Typed.construct_decimal)


def load_yaml(text: str, typed: bool = False) -> Any:
    """Also with tabs, no-break spaces, `//` comments, a comma after a value and a word processor's quotation marks.

    Unless `typed`, every scalar stays text, so the names `no`, `on` and `007` are kept.
    """
    text = _COMMENT_LINE.sub("", text.expandtabs(2).replace("\xa0", " "))
    if _STARTS_AS_JSON.match(text):
        text = _COMMENT_OR_GAP.sub(_blanked, text)
    try:
        return yaml.load(text, _Typed if typed else _Textual)
    except yaml.MarkedYAMLError as error:
        marks = dict.fromkeys(mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark)
        fault = ", ".join(filter(None, (error.context, error.problem)))
        raise ValueError(f"line {' to '.join(map(str, marks))}: {fault}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from None
