"""A linear layer on a backbone's pooled features."""
