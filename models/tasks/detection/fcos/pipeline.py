from models.tasks.detection.fcos.network import Fcos
from models.tasks.detection.pipeline import detector

PIPELINE = detector(Fcos)
