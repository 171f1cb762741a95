"""Pass or fail for a part, from a comparison with its golden image."""
