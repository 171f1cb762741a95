"""Reads one cropped word or line, in the four stages of Baek et al. 2019: rectify, features, sequence, predict."""
