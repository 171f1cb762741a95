"""Finding a person or a vehicle again in another camera."""
