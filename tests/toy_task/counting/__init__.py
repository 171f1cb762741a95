"""How many objects an image shows. A label is {"count": number}."""
