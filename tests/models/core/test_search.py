import math

import pytest

from models.core import search
from models.core.errors import SpecError
from models.core.resolution import complete_spec
from models.core.search import falls_behind, propose
from models.tasks import PIPELINES

RATE = {"low": 1e-5, "high": 1.0, "log": True, "integer": False, "choices": None}


def trial(number, score=None, state="complete", scores=(), **values):
    return {"number": number, "values": values, "state": state, "score": score, "scores": list(scores)}


def test_proposals_gather_where_the_scores_are_good():
    trials = [trial(0, 0.0, lr=50.0)]
    for number in range(1, 30):
        (values,) = propose({"lr": RATE}, trials, 1, seed=0)
        trials.append(trial(number, -abs(math.log10(values["lr"]) + 3), **values))
    # Drawn at random from five decades, they would be 1.3 decades off.
    assert sum(-each["score"] for each in trials[-15:]) / 15 < 0.8
    assert propose({"lr": RATE}, trials, 2, seed=0) == propose({"lr": RATE}, trials, 2, seed=0)


def test_choices_may_be_lists_and_failures_count_against_their_values():
    space = {"size": {"choices": [[32, 32], [64, 32]]}, "n": {**RATE, "low": 1, "high": 4, "integer": True}}
    trials = [
        trial(n, *((0.5,) if n % 2 else (None, "failed")), size=space["size"]["choices"][n % 2], n=2) for n in range(20)
    ]
    offered = [propose(space, trials, 1, seed)[0] for seed in range(10)]
    assert sum(values["size"] == [64, 32] for values in offered) >= 7
    assert {values["n"] for values in offered} <= {1, 2, 3, 4}


def test_a_trial_stops_only_behind_others_that_had_come_as_far():
    shares = (0.2, 0.4, 0.6)
    rivals = [trial(number, scores=[(share, 0.8) for share in shares]) for number in range(8)]
    for number in (8, 9, 10, 11):
        verdicts = {
            score: [falls_behind(rivals, number, [(share, score) for share in shares[:n]]) for n in (1, 2, 3)]
            for score in (0.1, 0.9)
        }
        assert any(verdicts[0.1][:2])
        assert not any(verdicts[0.9])
    assert not falls_behind([], 0, [(0.5, 0.0)])


@pytest.mark.parametrize("dimension", [[32, 64], {"low": 32, "high": 64}])
def test_a_size_that_became_a_pair_still_teaches_the_search(dimension):
    entry, request = PIPELINES["classification"], {"sweep": {"space": {"data.image_size": dimension}}}
    (completed,) = complete_spec(entry, "sweep", request).spec["sweep"]["space"].values()
    assert search._param(completed, [64, 64]) == (1 if completed["choices"] else 64)


def test_a_sweep_from_a_parent_keeps_its_backbone():
    entry, request = PIPELINES["classification"], {"sweep": {"space": {"model.backbone": ["resnet18", "resnet34"]}}}
    with pytest.raises(SpecError, match="without a parent"):
        complete_spec(entry, "sweep", request, complete_spec(entry, "train", {}).model_spec)
