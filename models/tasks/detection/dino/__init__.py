"""DINO, a transformer detector with proposals and denoising."""
