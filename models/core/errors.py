"""The failures that callers of `models` are expected to handle."""


class JobError(Exception):
    """Work failed for a reason that another attempt would meet again. `code` is part of the public API."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class DataError(JobError):
    """A dataset can't be used. The message names the cause and the fix; `file` is where the cause lies."""

    def __init__(self, code: str, message: str, file: str | None = None) -> None:
        super().__init__(code, message)
        self.file = file


class Rejected(JobError):
    """The work was done, and its result falls short. The job fails, but keeps its metrics and its artifacts."""

    def __init__(self, code: str, message: str, metrics: dict[str, float | None]) -> None:
        super().__init__(code, message)
        self.metrics = metrics


class SpecError(Exception):
    """A request was refused. Each problem is a dotted field name and a message that gives the fix."""

    def __init__(self, problems: list[tuple[str, str]]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return " ".join(f"{field}: {message}" for field, message in self.problems)


class Stopped(Exception):
    """The reporter asked for a stop. Training has saved and reported a checkpoint before this is raised."""


class RankDied(Exception):
    """One process of a several-device job died without an error of its own. Another attempt may succeed."""


class PeerLost(Exception):
    """A rank lost its connection to another. The cause usually lies with that one."""


class LoaderStalled(Exception):
    """A data loader gave nothing for minutes. Another attempt may succeed."""
