from dataclasses import replace
from functools import partial

from models.tasks.detection.detr.detector import resolve_queries
from models.tasks.detection.dino.network import Dino
from models.tasks.detection.pipeline import detector, signature

# Two runtimes may rank nearly equal proposals differently, so only tensors from before that top-K must be close.
_signature = partial(signature, continuous=("proposal_logits", "proposal_boxes"))

PIPELINE = replace(detector(Dino), resolve=resolve_queries, signature=_signature)
