"""Finds the classes that an augmentation turns into each other, as a mirror does `left` and `right`.

Small classifiers are cross-validated on a sample of labelled patches, one for each kind of descriptor. An augmentation
confuses two classes if both of these hold:

1. A classifier that tells the plain patches apart takes the augmented ones for the other class, significantly often.
2. No classifier that is trained on augmented patches does nearly as well on those. Mirrored writing may meet the first
   condition, but not this one: it is unusual, and still no other class.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from models.data.augmentation.colours import restyled
from models.data.augmentation.draws import Look, Recipe
from models.data.augmentation.patches import SIDE, Patch, colours, corners, edges, layout
from models.data.task_dataset import TaskDataset

_MOST_PATCHES = 1024
_MOST_PIXELS = 4 * 10**9
"""To decode, which is what takes the time where images are large."""
_IMAGES_IN_A_VIDEO = 16
"""Roughly what a patch of one costs to decode."""
_FEWEST_OF_A_CLASS, _ENOUGH_OF_A_CLASS, _MOST_OF_A_CLASS = 3, 8, 32
_MOST_OF_A_CLASS_IN_A_SAMPLE = 4
_FOLDS = 4
_RIDGE = 0.03
_MOST_PLAIN_ERROR = 0.2
_LEAST_ADDED_ERROR = 0.05
_ERROR_OF_LIKE_SHAPES = 0.3
"""Colour only counts between classes that are hard to tell apart by shape, since a network sees far more of that."""
_NEAR = 0.6
_FALSE_ALARMS = 0.01


def confused_classes(task_dataset: TaskDataset, settings: dict[str, float]) -> dict[str, list[tuple[str, str]]]:
    """For each of these values of `flip`, `colour` and `grey` that confuses any classes, the pairs of them."""
    drawn = list(_sample(task_dataset)) if settings else []
    counts = Counter(patch.name for patch, _ in drawn)
    names = sorted(name for name, count in counts.items() if count >= _FEWEST_OF_A_CLASS)
    if len(names) < 2:
        return {}
    patches, folds = zip(*(each for each in drawn if each[0].name in names), strict=True)
    judge = _Judge(torch.tensor([names.index(patch.name) for patch in patches]), torch.tensor(folds))
    pixels = torch.from_numpy(np.stack([patch.image for patch in patches])).permute(0, 3, 1, 2).float()
    sideways = torch.tensor([patch.sideways for patch in patches]).float()
    measures = torch.tensor([patch.measures for patch in patches]).float()
    plain = {"colours": colours(pixels)} | _geometry(pixels, sideways, measures)
    found = {}
    for key, value in settings.items():
        if key == "flip":
            mirrored = _geometry(pixels.flip(3), -sideways, measures)
            changed = {kind: [plain[kind], mirrored[kind]] for kind in mirrored}
        else:
            changed = {"colours": [colours(each) for each in _recoloured(pixels, key, value)]}
        if pairs := judge.confused(plain, changed):
            found[key] = [(names[first], names[second]) for first, second in pairs]
    return found


def _sample(task_dataset: TaskDataset) -> Iterator[tuple[Patch, int]]:
    """Thumbnails of training patches, evenly of the largest classes, each with its fold. A sample lies in one fold."""
    samples, holders = task_dataset.dataset.split("train"), defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(samples)):
        for name in set(task_dataset.classes_in(samples[index])):
            holders[name].append(index)
    names = sorted(holders, key=lambda name: (-len(holders[name]), name))[: _MOST_PATCHES // _ENOUGH_OF_A_CLASS]
    if len(names) < 2:
        return
    room = Counter(dict.fromkeys(names, min(_MOST_OF_A_CLASS, _MOST_PATCHES // len(names))))
    seen, pixels = set(), 0
    for turn in range(_MOST_OF_A_CLASS):
        for position, name in enumerate(names):
            index = next((index for index in holders[name] if index not in seen), None)
            if index is None or not room[name] or pixels > _MOST_PIXELS:
                continue
            seen.add(index)
            main = samples[index].main
            pixels += main.width * main.height * (_IMAGES_IN_A_VIDEO if main.frames else 1)
            taken: Counter[str] = Counter()
            for patch in task_dataset.patches(samples[index]):
                if room[patch.name] and taken[patch.name] < _MOST_OF_A_CLASS_IN_A_SAMPLE:
                    room[patch.name] -= 1
                    taken[patch.name] += 1
                    thumbnail = patch.image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=2)
                    yield replace(patch, image=thumbnail.convert("RGBA")), (turn + position) % _FOLDS


def _geometry(pixels: Tensor, sideways: Tensor, measures: Tensor) -> dict[str, Tensor]:
    cells = edges(pixels)
    return {"layout": layout(cells), "corners": corners(cells), "place": torch.cat([sideways, measures], 1)}


def _recoloured(pixels: Tensor, key: str, value: float) -> Iterator[Tensor]:
    """Two versions of each patch: with and without its colours, or with a random jitter and with the opposite one."""
    jitter = value * (2 * torch.rand(len(pixels), 3, generator=torch.Generator().manual_seed(0)) - 1)
    for factors in (1 + jitter, 1 - jitter) if key == "colour" else (torch.ones(3), torch.tensor([1, 1, 0])):
        looks = torch.tensor(Look()).repeat(len(pixels), 1)
        looks[:, :3] = factors
        yield torch.cat([restyled(pixels[:, :3], looks, Recipe(colour=value)), pixels[:, 3:]], 1)


class _Judge:
    """Descriptors are [patches, features]. What it says of pairs of classes is [classes, classes]."""

    def __init__(self, labels: Tensor, folds: Tensor) -> None:
        self._folds = folds
        self._classes = F.one_hot(labels).float()
        self._means = (self._classes / self._classes.sum(0)).T
        """Multiplied by the patches' values, it gives each class's mean."""

    def confused(self, plain: dict[str, Tensor], changed: dict[str, list[Tensor]]) -> list[list[int]]:
        """Both hold descriptors by kind. `changed` has two versions of the kinds that the augmentation affects."""
        errors = torch.stack([self._plain_error(plain[kind], versions) for kind, versions in changed.items()]).amin(0)
        suspects = errors <= _MOST_PLAIN_ERROR
        for kind in plain:
            if not suspects.any():
                break
            versions = changed.get(kind, [plain[kind]])
            error = self._error(self._scores(versions, versions))
            if kind in changed:
                suspects &= (error >= errors + _LEAST_ADDED_ERROR) | self._swapped(*versions)
            else:
                suspects &= error >= (_ERROR_OF_LIKE_SHAPES if "colours" in changed else errors + _LEAST_ADDED_ERROR)
        return suspects.triu(1).nonzero().tolist()

    def _plain_error(self, plain: Tensor, versions: list[Tensor]) -> Tensor:
        """The error on plain patches, for pairs whose `versions` are taken for each other. For other pairs, 1."""
        scores = self._scores([plain], [plain, *versions])
        taken = F.one_hot(scores.argmax(2), len(self._means)).bool() & ~self._classes.bool()
        before, after = taken[0], taken[1:]
        counts = (self._classes.T @ each.float() for each in (after.any(0) & ~before, before & ~after.all(0)))
        worse, better = (each + each.T for each in counts)
        # A sign test by Chernoff's bound, with Bonferroni's correction for the number of classes.
        even = (worse + better) / 2
        chance = torch.exp(-torch.xlogy(worse, worse / even) - torch.xlogy(better, better / even))
        return self._error(scores[:1]).where((worse > better) & (chance < _FALSE_ALARMS / len(self._means)), 1)

    def _swapped(self, first: Tensor, second: Tensor) -> Tensor:
        """Whether a class's second version lies far nearer to another class than its first does.

        A font's `q` is not quite its mirrored `p`, but a network shouldn't have to rely on that.
        """
        before, after = ((self._means @ each) / _scale(first) for each in (first, second))
        near = torch.cdist(after, before) < _NEAR * torch.cdist(before, before)
        return near & near.T

    def _scores(self, known: list[Tensor], queries: list[Tensor]) -> Tensor:
        """[queries, patches, classes], by kernel ridge regression on the `known` versions in the other folds."""
        features, folds = torch.cat(known), self._folds.repeat(len(known))
        scale = _scale(features)
        distances = torch.cdist(torch.cat([features, *queries]) / scale, features / scale).square()
        kernel = torch.exp(-distances / (2 * distances[: len(features)].mean() + 1e-6))
        among, towards = kernel[: len(features)], kernel[len(features) :].unflatten(0, (len(queries), -1))
        targets = self._classes.repeat(len(known), 1)
        scores = torch.zeros(len(queries), *self._classes.shape)
        for fold in range(_FOLDS):
            rest, held = folds != fold, self._folds == fold
            system = among[rest][:, rest] + _RIDGE * torch.eye(int(rest.sum()))
            balanced = targets[rest] / targets[rest].sum(0).clamp(min=1)
            scores[:, held] = towards[:, held][..., rest] @ torch.linalg.solve(system, balanced)
        return scores

    def _error(self, scores: Tensor) -> Tensor:
        """How often a patch of one class scores as high for the other. Guessing gives 0.5."""
        rates = self._means @ (scores >= scores[:, self._classes.bool()][..., None]).float().mean(0)
        return (rates + rates.T) / 2


def _scale(features: Tensor) -> Tensor:
    """Each feature's spread, with a floor so that nearly constant ones aren't blown up."""
    spread = features.std(0)
    return spread + 0.1 * spread.mean() + 1e-6
