"""Deformable DETR, a transformer detector with learned queries."""
