"""Mask Auto-Labeler (Lan et al. 2023): instance masks, learnt from boxes alone."""
