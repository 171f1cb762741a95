"""What the API knows of classification: its options, metrics and pipelines."""

from models.core.export_limits import ExportLimits
from models.core.task import MetricSet, PipelineInfo, Task, VersionRules
from models.tasks.classification.classification import spec as classification

TASK = Task(
    package=__package__,
    formats=("folders", "list"),
    label_classes=lambda label: [label["class"]],
    counted="images",
    versions=VersionRules(
        labels_alone=True, unlabelled_advice="If they are a class, put them in a folder of its name inside the upload."
    ),
)
METRICS = MetricSet(("top1",), ("recall", "precision", "f1"), {"top1": "recall"}, titles={"top1": "Top-1", "f1": "F1"})
PIPELINES = (
    PipelineInfo(
        task=TASK,
        settings=classification,
        summary="One label for each image.",
        metrics=METRICS,
        export=ExportLimits(tao_layout=True),
        can_prune=True,
        can_distill=True,
    ),
)
