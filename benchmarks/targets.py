"""Holds a benchmark's figures against their targets. A miss makes the command exit with 1."""

import argparse
import operator
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

MET, MISSED, NOT_JUDGED = "met", "MISSED", "not judged"


@dataclass(frozen=True)
class Target:
    wording: str
    compare: Callable[[Any, Any], bool]
    bound: object

    def met_by(self, figure: object) -> bool:
        """A figure that could not be measured, whether None or NaN, meets no target."""
        return figure is not None and bool(self.compare(figure, self.bound))

    def __str__(self) -> str:
        return f"{self.wording} {_shown(self.bound)}"


def at_least(bound: float) -> Target:
    return Target("at least", operator.ge, bound)


def at_most(bound: float) -> Target:
    return Target("at most", operator.le, bound)


def above(bound: float) -> Target:
    return Target("above", operator.gt, bound)


def below(bound: float) -> Target:
    return Target("below", operator.lt, bound)


def exactly(value: object) -> Target:
    return Target("exactly", operator.eq, value)


class Verdicts:
    def __init__(self, applies: bool = True) -> None:
        """`applies` is false for a run that the targets were not set for, such as one on other data."""
        self._applies = applies
        self._rows: list[tuple[str, str, str, str]] = []

    def check(self, name: str, figure: object, target: Target, applies: bool = True) -> None:
        verdict = NOT_JUDGED if not (self._applies and applies) else MET if target.met_by(figure) else MISSED
        self._rows.append((name, _shown(figure), str(target), verdict))

    @contextmanager
    def trial(self, name: str) -> Iterator[None]:
        """Lets the other trials run after this one has failed. A failure is a miss, whatever the run was on."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self._rows.append((name, type(error).__name__, "runs to its end", MISSED))

    def conclude(self) -> NoReturn:
        print("\n| Figure | Measured | Target | Verdict |\n|---|---|---|---|")
        for row in self._rows:
            print(f"| {' | '.join(row)} |")
        sys.exit(1 if any(verdict == MISSED for *_, verdict in self._rows) else 0)


def left_at_defaults(parser: argparse.ArgumentParser, arguments: argparse.Namespace, *names: str) -> bool:
    return all(getattr(arguments, name) == parser.get_default(name) for name in names)


def _shown(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)
