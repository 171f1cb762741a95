"""Whether a part passes, by comparing its images with those of a golden part."""
