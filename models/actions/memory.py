"""Tells the user when a job holds fewer samples at once than its spec says."""

from models.actions import out_of_memory
from models.core.contract import Reporter


def note_halvings(reporter: Reporter, batch_size: int, halvings: int, training: bool) -> None:
    if not halvings:
        return
    if batch_size >> (halvings - 1) == 0:
        raise out_of_memory()
    message = f"Memory ran out, so batches of {batch_size} now run in parts of {max(1, batch_size >> halvings)}"
    reporter.event("batch_halved", message + (", with their gradients accumulated." if training else "."), "warning")
