from models.tasks.re_identification.re_identification.network import ReIdentifier
from models.tasks.retrieval.pipeline import embedding_pipeline

PIPELINE = embedding_pipeline(ReIdentifier)
