from models.tasks.retrieval.ml_recog.network import MetricLearner
from models.tasks.retrieval.pipeline import embedding_pipeline

PIPELINE = embedding_pipeline(MetricLearner)
