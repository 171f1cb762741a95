"""A sweep's two decisions, by Optuna: which values to try next (TPE), and which trial to stop (Hyperband).

Neither keeps any state. Each replays the trials so far, so a sweep goes on from its jobs' records on any worker.
"""

import math
from collections.abc import Sequence
from typing import TypedDict, cast

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from models.core.contract import Json

_UNITS = 8
"""A whole run, as Hyperband counts. It gives two brackets, which judge from an eighth and three eighths on."""
_RANDOM_TRIALS = 4

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Trial(TypedDict):
    number: int
    values: Json
    """By dotted key."""
    state: str
    """`waiting` (it is unfinished), `complete`, `stopped` or `failed`."""
    score: float | None
    scores: list[tuple[float, float]]
    """Each validation's share of the run, and its primary metric."""


def propose(space: Json, trials: Sequence[Trial], count: int, seed: int) -> list[Json]:
    """The values of the next `count` trials."""
    distributions = {key: _distribution(dimension) for key, dimension in space.items()}
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_TRIALS, constant_liar=True, seed=(seed + len(trials)) % 2**32
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    worst = min((trial["score"] for trial in trials if trial["score"] is not None), default=0.0)
    for trial in trials:
        params = {key: _param(space[key], value) for key, value in trial["values"].items()}
        if None in params.values():  # The first trial has the spec's own values, which may lie outside the space.
            continue
        state = TrialState.RUNNING if trial["state"] == "waiting" else TrialState.COMPLETE
        # A run that diverged says as much against its values as the worst score does.
        score = None if state is TrialState.RUNNING else worst - 1 if trial["score"] is None else trial["score"]
        study.add_trial(optuna.trial.create_trial(state=state, value=score, params=params, distributions=distributions))
    asked = [study.ask(distributions).params for _ in range(count)]
    return [{key: _value(space[key], param) for key, param in params.items()} for params in asked]


def falls_behind(trials: Sequence[Json], number: int, scores: Sequence[tuple[float, float]]) -> bool:
    """Whether trial `number`, with these scores so far, should make way."""
    pruner = optuna.pruners.HyperbandPruner(min_resource=1, max_resource=_UNITS, reduction_factor=3)
    # The name decides which trial is in which bracket.
    study = optuna.create_study(
        direction="maximize", pruner=pruner, sampler=optuna.samplers.RandomSampler(), study_name="sweep"
    )
    handles = [study.ask() for _ in range(1 + max([number, *(trial["number"] for trial in trials)]))]
    for trial in cast(Sequence[Trial], trials):
        if trial["number"] != number:
            _replay(handles[trial["number"]], trial["scores"])
    return _replay(handles[number], scores)


def _replay(handle: optuna.Trial, scores: Sequence[tuple[float, float]]) -> bool:
    """Asking is what enters a trial in a rung. Only the first validation in each unit is judged."""
    verdict, reported = False, set()
    for share, score in scores:
        verdict = False
        if (unit := math.floor(share * _UNITS + 1e-9)) not in reported:
            reported.add(unit)
            handle.report(score, unit)
            verdict = handle.should_prune()
    return verdict


def _distribution(dimension: Json) -> BaseDistribution:
    if dimension["choices"]:
        return CategoricalDistribution(range(len(dimension["choices"])))
    if dimension["integer"]:
        return IntDistribution(int(dimension["low"]), int(dimension["high"]), dimension["log"])
    return FloatDistribution(dimension["low"], dimension["high"], dimension["log"])


def _param(dimension: Json, value: object) -> float | None:
    """Choices go to Optuna by their index, since they may be lists."""
    if choices := dimension["choices"]:
        return choices.index(value) if value in choices else None
    if isinstance(value, list) and len(set(value)) == 1:  # A side from a range became a square.
        value = value[0]
    return value if isinstance(value, int | float) and dimension["low"] <= value <= dimension["high"] else None


def _value(dimension: Json, param: float) -> object:
    return dimension["choices"][param] if dimension["choices"] else param
