"""What the store raises. `code` is part of the public API, and the message gives the fix."""

import errno


class StoreError(Exception):
    code = "store_error"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code

    @property
    def for_operator(self) -> str:
        """The message with what the driver said, which may name hosts and paths and so is not for API clients."""
        cause = getattr(self.__cause__, "orig", self.__cause__)
        said = str(cause or "").strip().partition("\n")[0]
        return f"{self.message} ({said})" if said else self.message


class NotFound(StoreError):
    """It doesn't exist, or belongs to another project."""

    code = "not_found"


class Gone(StoreError):
    """It existed, but has expired or was deleted."""

    code = "gone"


class Conflict(StoreError):
    """The request is not allowed in the job's or dataset's present state."""

    code = "conflict"


class Invalid(StoreError):
    """A value in the request can't be used."""

    code = "invalid_request"

    def __init__(self, field: str, message: str, code: str | None = None) -> None:
        super().__init__(message, code)
        self.field = field


class LimitReached(StoreError):
    """The same request will work when the project has fewer jobs waiting."""

    code = "too_many_jobs"


class Unavailable(StoreError):
    """The database or the blob store can't be reached just now."""

    code = "unavailable"


class StoreMissing(Unavailable):
    """This process doesn't see the store that holds the blobs: a folder is not mounted, or an address is wrong."""

    code = "store_missing"


class StorageFull(StoreError):
    code = "storage_full"


class QuotaFull(StorageFull):
    code = "quota_full"


class CorruptBlob(StoreError):
    """Stored bytes are missing, or differ from what was written."""

    code = "corrupt_blob"


class WrongKey(StoreError):
    """A blob is encrypted with a key that this process doesn't have."""

    code = "wrong_key"


class Misconfigured(StoreError):
    """The operator must change a setting, or migrate the database."""

    code = "misconfigured"


class LeaseLost(Exception):
    """The job no longer belongs to this attempt, whose write was therefore refused."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
