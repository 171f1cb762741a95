"""The references that look most like an image. Re-identification and inspection build on this task."""
