"""The same person or object in the pictures of another camera."""
