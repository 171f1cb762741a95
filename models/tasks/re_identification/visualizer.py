from models.tasks.retrieval.visualizer import draw_label

__all__ = ["draw_label"]
