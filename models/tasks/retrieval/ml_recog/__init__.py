"""Recognition by nearest reference, from a learnt embedding."""
