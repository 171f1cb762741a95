"""Each gate's verdict. It goes by the measured value; the interval beside it says how much of that is chance."""

from collections.abc import Collection
from dataclasses import asdict

from models.core.contract import Json
from models.core.job_specs import Gate
from models.evaluation.resampling import Bootstrap

_ROUNDING = 1e-9


def judged(gate: Gate, bootstrap: Bootstrap, new_classes: Collection[str]) -> Json:
    """`new_classes` are those that only the model knows. What can't be measured does not pass."""
    key, what = (gate.metric, gate.name), gate.metric + ("" if gate.name is None else f" of '{gate.name}'")
    own, faults, notes = bootstrap.estimate("model", key), [], []
    verdict = gate.model_dump(exclude_none=True) | asdict(own)
    if own.value is None:
        faults.append(f"{what} is undefined on these samples. Check the name, and that the split has such samples.")
    else:
        if gate.min is not None and own.value < gate.min - _ROUNDING:
            faults.append(f"{what} is {own.value:.4f}, under the minimum of {gate.min}.")
        if gate.max is not None and own.value > gate.max + _ROUNDING:
            faults.append(f"{what} is {own.value:.4f}, over the maximum of {gate.max}.")
        notes.append(f"{what} is {own.value:.4f}.")
    if gate.max_drop is not None and gate.name in new_classes:
        notes.append("The baseline doesn't know the class, so there is no drop to judge.")
    elif gate.max_drop is not None and own.value is not None:
        change, sign = bootstrap.estimate("change", key), 1 if gate.metric in bootstrap.metrics.lower_is_better else -1
        if change.value is None or change.interval is None:
            faults.append(f"{what} can't be compared: the split has no sample of a class that both models know.")
        else:
            before, after = (bootstrap.point[kind][key] for kind in ("baseline_shared", "model_shared"))
            drop = sign * change.value
            verdict |= {
                "baseline": before,
                "drop": drop,
                "drop_interval": sorted(sign * end for end in change.interval),
            }
            told = f"On the shared classes, {what} goes from {before:.4f} to {after:.4f}"
            if drop > gate.max_drop + _ROUNDING:
                faults.append(f"{told}, which is worse by more than {gate.max_drop}.")
            notes.append(f"{told}.")
    return verdict | {"passed": not faults, "message": " ".join(faults or notes)}


def side_by_side(bootstrap: Bootstrap, name: str | None) -> Json:
    """Both models' scores on the shared classes or, with a `name`, on one of them."""
    kinds = {"model": "model_shared", "baseline": "baseline_shared", "change": "change"}
    return {
        metric: {label: asdict(bootstrap.estimate(kind, (metric, name))) for label, kind in kinds.items()}
        for metric, owner in bootstrap.point["change"]
        if owner == name
    }
