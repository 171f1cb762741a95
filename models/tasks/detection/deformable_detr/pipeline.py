from dataclasses import replace

from models.tasks.detection.deformable_detr.network import DeformableDetr
from models.tasks.detection.detr.detector import resolve_queries
from models.tasks.detection.pipeline import detector

PIPELINE = replace(detector(DeformableDetr), resolve=resolve_queries)
