"""Errors, the contract with workers, specs, and the records that describe a task. Nothing here loads torch."""
