"""Reads the data in a pickle without unpickling it: the opcodes are parsed, and nothing that they name is called."""

import pickletools
from dataclasses import dataclass
from typing import Any

import numpy as np

_LITERALS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_CARRY_A_VALUE = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "BYTES", "BYTEARRAY")
_NUMPY_NAMES = {"dtype", "ndarray", "scalar", "_reconstruct", "_frombuffer"}


@dataclass
class _Name:
    """A function that the pickle wants called."""

    name: str


@dataclass
class _Pending:
    """A NumPy type or array, whose content a later opcode gives."""

    value: Any = None


def read_pickle(raw: bytes) -> list[Any]:
    """A pickled tuple of lists or NumPy arrays of text and numbers, as lists. Anything else is a ValueError."""
    machine = _Machine()
    try:
        for opcode, argument, _ in pickletools.genops(raw):
            machine.do(opcode.name, argument)
        return [item.value if isinstance(item, _Pending) else item for item in machine.stack.pop()]
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("it is damaged") from error


class _Machine:
    """The part of pickle's stack machine that builds lists, text and numbers."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def do(self, code: str, argument: Any) -> None:
        stack = self.stack
        match code:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "EMPTY_LIST" | "EMPTY_TUPLE":
                stack.append([])
            case "LIST" | "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(self._take(int(code[-1]) if code[-1].isdigit() else None))
            case "APPEND" | "APPENDS":
                items = self._take(1 if code == "APPEND" else None)
                stack[-1].extend(items)
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_known(*(argument.split(" ", 1) if argument else self._take(2))))
            case "REDUCE":
                stack.append(_stand_in(*self._take(2)))
            case "BUILD":
                state = stack.pop()
                _fill(stack[-1], state)
            case _ if code in _LITERALS:
                stack.append(_LITERALS[code])
            case _ if argument is not None and any(kind in code for kind in _CARRY_A_VALUE):
                stack.append(argument)
            case _:
                raise ValueError(f"it holds more than lists of text and numbers ({code})")

    def _take(self, count: int | None) -> list[Any]:
        start = self._marks.pop() if count is None else len(self.stack) - count
        items = self.stack[start:]
        del self.stack[start:]
        return items


def _known(module: str, name: str) -> _Name:
    if (module.partition(".")[0] == "numpy" and name in _NUMPY_NAMES) or (module, name) == ("_codecs", "encode"):
        return _Name(name)
    raise ValueError(f"it would run {module}.{name}"[:200])


def _stand_in(function: _Name, arguments: list[Any]) -> Any:
    """The plain value that calling this NumPy function would give."""
    match function.name:
        case "encode":
            return _bytes(arguments[0])
        case "dtype":
            return _Pending(str(arguments[0]))
        case "scalar":
            return _values(arguments[1], arguments[0])[0]
        case "_frombuffer":
            return _values(*arguments[:2])
    return _Pending()


def _fill(pending: _Pending, state: list[Any]) -> None:
    if isinstance(pending.value, str):  # A type gets its byte order.
        pending.value = state[1] + pending.value
    else:
        pending.value = state[4] if isinstance(state[4], list) else _values(state[4], state[2])


def _values(content: bytes | str, dtype: _Pending) -> list[Any]:
    if dtype.value[1] not in "iufU":
        raise ValueError("it holds an array of something other than text or numbers")
    return np.frombuffer(_bytes(content), dtype.value).tolist()


def _bytes(content: bytes | str) -> bytes:
    return content.encode("latin-1") if isinstance(content, str) else memoryview(content).tobytes()
