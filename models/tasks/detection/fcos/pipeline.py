from dataclasses import replace

from models.core.config import ModelConfig
from models.pipeline import Signature
from models.tasks.detection.fcos.network import Fcos
from models.tasks.detection.fcos.numpy_nms import numpy_nms
from models.tasks.detection.pipeline import detector, signature


def _signature(config: ModelConfig) -> Signature:
    return replace(signature(config), numpy_decode=numpy_nms if config.spec.model.nms else None)


PIPELINE = replace(detector(Fcos), signature=_signature)
