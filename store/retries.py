"""Retrying a call through an outage of the database or the blob store."""

from logging import Logger, LoggerAdapter

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

from store.errors import StoreError


def retrying(errors: type[StoreError], seconds: float, log: Logger | LoggerAdapter, what: str) -> Retrying:
    """Retries these errors for up to `seconds`, and logs the first as a wait for `what`."""

    def warn_once(state: RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome and isinstance(error := state.outcome.exception(), StoreError):
            log.warning("Waiting up to %g s for %s: %s", seconds, what, error.for_operator)

    return Retrying(
        retry=retry_if_exception_type(errors),
        wait=wait_exponential(0.05, max=1),
        stop=stop_after_delay(seconds),
        before_sleep=warn_once,
        reraise=True,
    )
