from models.core.config import ModelConfig
from models.pipeline import Pipeline, Signature
from models.tasks.detection.signature import matched_detections
from models.tasks.lidar.dataset import PointCloudDataset, preprocess
from models.tasks.lidar.evaluator import RotatedPrecision
from models.tasks.lidar.pointpillars.network import PointPillars
from models.tasks.lidar.pointpillars.resolve import resolve
from models.tasks.lidar.visualizer import BevVisualizer


def signature(config: ModelConfig) -> Signature:
    return Signature(
        inputs={
            "points": "x (forward), y (left), z (up) and intensity, as [batch, max_points, 4]. "
            "If preprocess.view is set, give only those whose heading is within view[1] radians of view[0].",
            "num_points": "How many of each cloud's rows are points, as [batch]. The rest may hold anything.",
        },
        outputs={
            "boxes": "x, y, z of the centre, length, width, height and yaw, as [batch, K, 7], before NMS.",
            "scores": "From 0 to 1, best first, as [batch, K]. A score of 0 is padding.",
            "labels": "Indices into `classes`, as [batch, K].",
        },
        preprocess=preprocess(config),
        script=("models.tasks.lidar.clouds", "models.tasks.lidar.boxes", "models.tasks.lidar.postprocess"),
        match=matched_detections,
        min_agreement=0.95,
    )


PIPELINE = Pipeline(resolve, PointPillars, PointCloudDataset, RotatedPrecision, BevVisualizer, signature)
