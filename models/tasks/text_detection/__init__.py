"""An outline around each word or line of text in an image."""
