"""The default detector: an anchor-free dense head."""
