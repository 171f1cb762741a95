"""The text in a cropped word or line."""
