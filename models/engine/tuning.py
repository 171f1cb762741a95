"""How one phase's steps are run: fused or eager, and keeping how many activations."""

from collections.abc import Callable

from torch import Tensor

from models.contract import Json
from models.engine.fusion import Fused
from models.engine.plan import Phase
from models.engine.recompute import Recomputed
from models.engine.workbench import Workbench

_STEPS_WORTH_COMPILING = 1000


class Tuning:
    def __init__(self, bench: Workbench, phase: Phase, loss: Callable[[], Tensor]) -> None:
        """`loss` runs the phase's first batch, with the same randomness each time."""
        self._bench, self._loss = bench, loss
        self._share = bench.card.spec.train.activation_memory
        self._fused: Fused | None = None
        self._recomputed: Recomputed | None = None
        self._eager_because: str | None = None
        if self._compiles(phase):
            self._fused = Fused(bench.network, bench.request.cache, self._share, self._fall_back)
            self._fused.check(loss, bench.device.precision)
            if self._fused.active:
                bench.reporter.event("compiled", "The fused kernels agree with eager mode on the first step.")
        self.before_step()

    def before_step(self) -> None:
        """Without the compiler, or once it has failed, checkpointing has to keep the activations down."""
        if self._share == 1 or self._recomputed or (self._fused and self._fused.active):
            return
        self._recomputed = done = Recomputed(self._bench.network, self._loss, self._share)
        kept = done.kept / max(1, done.whole)
        message = f"{len(done.blocks)} blocks are computed twice, which leaves {kept:.0%} of the activations."
        short = kept > self._share
        message += " The rest lies between blocks, or outside them." if short else ""
        self._bench.reporter.event("recomputing", message, "warning" if short else "info")

    def report(self) -> Json:
        saved = None
        if done := self._recomputed:
            saved = {"bytes": done.kept, "bytes_without": done.whole, "blocks": len(done.blocks)}
        compiled = bool(self._fused and self._fused.active)
        return {"compiled": compiled, "eager_because": self._eager_because, "saved_activations": saved}

    def undo(self) -> None:
        for change in (self._fused, self._recomputed):
            if change:
                change.undo()

    def _compiles(self, phase: Phase) -> bool:
        asked = self._bench.card.spec.train.compile
        if asked is None:
            return self._bench.device.is_cuda and not phase.cached and phase.steps >= _STEPS_WORTH_COMPILING
        # A head's warm-up is over before its compilation would be.
        return bool(asked) and phase.cached == self._bench.card.spec.model.frozen

    def _fall_back(self, why: str) -> None:
        self._eager_because = why
        self._bench.reporter.event("compile_failed", f"Training goes on in eager mode: {why}.", "warning")
