"""Semantic segmentation with SegFormer (Xie et al. 2021)."""
