"""One class for each video."""
