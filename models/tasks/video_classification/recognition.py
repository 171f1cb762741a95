"""How a dataset is recognised as one for video classification."""

from collections import defaultdict

import numpy as np

from models.data import images
from models.data.recognition import Evidence, Listing, Strength, a_few
from models.tasks.video_classification.decoding import in_order
from models.tasks.video_classification.formats import STREAMS, SUFFIXES

_FRAMES_COMPARED = 8


def evidence(files: Listing) -> Evidence | None:
    if videos := files.as_samples("video files", *SUFFIXES):
        return videos
    clips = defaultdict(list)
    for name, path in files.images.items():
        if path.stem[-1].isdigit() and len(files.own_folders(name)) > 1:
            clips[str(path.parent)].append(name)
    if 2 * sum(map(len, clips.values())) <= len(files.images):
        return None
    sampled = [sorted(clips[folder], key=in_order)[:_FRAMES_COMPARED] for folder in a_few(list(clips))]
    if 2 * sum(_is_clip(files, frames) for frames in sampled) > len(sampled):
        return Evidence(Strength.LAYOUT, "a folder of frames for each clip", sampled[0][0])
    return None


def _is_clip(files: Listing, names: list[str]) -> bool:
    """A class may have sub-folders of numbered photos too. But a frame is more like the next than like later ones."""
    if files.images[names[0]].parent.name in STREAMS and len(files.own_folders(names[0])) > 2:
        return True
    try:
        frames = [images.decode(files.scan.path(name), files.scan.limits.image_pixels) for name in names]
    except images.UnreadableImage:
        return False
    if len(frames) < 4 or len({frame.size for frame in frames}) > 1:
        return False
    small = np.stack([np.asarray(frame.convert("F").resize((32, 32))) for frame in frames])
    near, far = (np.abs(small[gap:] - small[:-gap]).mean() for gap in (1, len(frames) // 2))
    return bool(near < 0.85 * far)
