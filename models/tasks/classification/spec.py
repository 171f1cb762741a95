from models.core import spec


class TrainSpec(spec.TrainSpec):
    label_smoothing: spec.Fraction = 0.1
    """The share of each label that is spread over all classes."""
