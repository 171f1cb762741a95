"""A `Session` for each runtime. A bundle's predict.py is made from the same modules that the proof ran."""
