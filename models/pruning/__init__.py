"""Structured pruning: whole channels are removed, so the network gets smaller and faster on any device."""
