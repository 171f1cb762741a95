"""Finds text as polygons, by differentiable binarisation (DBNet, Liao et al. 2020)."""
