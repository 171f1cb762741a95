"""One class for each sequence of body poses."""
