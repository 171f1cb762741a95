"""From a TAO 5.0 experiment file to our specs, with an account of every key."""

from fnmatch import fnmatchcase

from models.core.cipher import NVIDIA_CIPHER, is_nvidia_model
from models.core.contract import Json
from models.core.errors import SpecError
from models.core.resolution import complete_spec
from models.core.task import PipelineInfo
from models.core.validation import merged, nested, suggestion
from models.tao.document import Document, Setting, Unmappable
from models.tao.rules import EVERYWHERE, Rule
from models.tao.tables import RULES
from models.tasks import PIPELINES, complete_options

_COMMANDS = {"classification_pyt": "classification", "metric_learning_recognition": "ml_recog"}
_OTHERS = ("export", "prune", "infer", "convert", "options")
"""A rule's target is a key of the train spec, unless it begins with one of these."""


def import_spec(pipeline: str, content: bytes) -> Json:
    name = _COMMANDS.get(pipeline, pipeline)
    if name not in RULES:
        raise SpecError([("pipeline", f"TAO 5.0 has no such PyTorch pipeline. {suggestion(pipeline, RULES)}")])
    document, rules = Document(content), (*RULES[name], *EVERYWHERE)
    mapped, unmapped = [], []
    for setting in document.settings:
        try:
            mapped.append(_mapped(setting, rules, document))
        except Unmappable as why:
            unmapped.append({"key": setting.key, "reason": str(why)})
    while refused := _refused(PIPELINES[name], mapped):
        mapped.remove(refused[0])
        unmapped.append({"key": refused[0]["key"], "reason": f"Its value isn't taken here. {refused[1]}"})
    parts = _assembled(mapped)
    specs = {"spec": parts.pop("spec"), "dataset_options": parts.pop("options", {}), "other_specs": parts}
    return {"pipeline": name, **specs, "mapped": mapped, "unmapped": unmapped}


def _mapped(setting: Setting, rules: tuple[Rule, ...], document: Document) -> Json:
    if isinstance(setting.value, str) and is_nvidia_model(setting.value):
        raise Unmappable(NVIDIA_CIPHER)
    rule = next((rule for rule in rules if any(fnmatchcase(setting.named, each) for each in rule.patterns)), None)
    if rule is None:
        raise Unmappable("Tuneyard has no such setting for this pipeline. Check the key's spelling, and the pipeline.")
    if rule.convert is None:
        raise Unmappable(rule.note)
    if setting.fault or setting.value in (None, "", []):
        raise Unmappable(f"{setting.fault or 'It is empty.'} Our default stands.")
    try:
        return {"key": setting.key, "to": rule.convert(setting.value, document), "note": rule.note}
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError):
        raise Unmappable(
            f"The value {str(setting.value)[:100]} has no counterpart, or is not of this key's kind."
        ) from None


def _place(target: str) -> str:
    return target if target.partition(".")[0] in _OTHERS else f"spec.{target}"


def _assembled(mapped: list[Json]) -> Json:
    parts: Json = {"spec": {"preset": "accurate"}}
    for each in mapped:
        for target, value in each["to"].items():
            parts = merged(parts, nested(_place(target), value))
    return parts


def _refused(info: PipelineInfo, mapped: list[Json]) -> tuple[Json, str] | None:
    """A mapping that our own checks don't pass, with their reason."""
    parts = _assembled(mapped)
    trained = None
    for part, values in parts.items():
        try:
            if part == "options":
                complete_options(info.task.name, None, values)
            else:
                completed = complete_spec(info, "train" if part == "spec" else part, values, trained)
                trained = trained or completed.spec
        except SpecError as error:
            field, why = error.problems[0]
            field = ".".join([part, *field.split(".")[1:]]) + "."
            places = [(each, f"{_place(target)}.") for each in reversed(mapped) for target in each["to"]]
            near = (each for each, place in places if place.startswith(field) or field.startswith(place))
            return next(near, None) or next(each for each, place in places if place.startswith(f"{part}.")), why
    return None
