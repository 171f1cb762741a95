"""The transformer, matching and losses that Deformable DETR and DINO share."""
