"""Runs one claimed attempt, and records its end in the database whether it succeeds, fails or is interrupted."""

from functools import partial

from models.core.errors import JobError
from store.errors import CorruptBlob, LeaseLost, StoreError, WrongKey, is_disk_full
from store.states import CHECK, SWEEP
from workers.checks import run_check
from workers.child import ForkServer
from workers.context import AttemptContext, Finalizer
from workers.disk import Disk
from workers.jobs import run_job
from workers.lease import Interrupted, Lease
from workers.reports import ReportBuffer
from workers.sweeps import run_step
from workers.transfer import Transfer


def run_attempt(lease: Lease, server: ForkServer, disk: Disk, threads: int) -> None:
    job, reports = lease.job, ReportBuffer(lease.attempt)
    lease.log.info("Started on %s.", ", ".join(job.slots))
    try:
        try:
            with disk.attempt_folder(job.project_id) as layout:
                transfer, cache = Transfer(lease, disk.cache), disk.cache.of(job.project_id)
                context = AttemptContext(lease, reports, transfer, layout, server, cache, threads)
                finalize = {CHECK: run_check, SWEEP: run_step}.get(job.action, run_job)(context)
            lease.log.info("Finished.")
        except LeaseLost:
            raise
        except Exception as error:
            finalize = _finalizer_for(error, lease, disk)
        for write in (reports.write, finalize):
            lease.retrying(StoreError)(write)
    except LeaseLost:
        lease.log.warning("The job no longer belongs to this attempt, whose work is dropped.")
    except Exception:
        lease.log.exception("The attempt's end could not be recorded. The job goes on when its lease has run out.")


def _finalizer_for(error: Exception, lease: Lease, disk: Disk) -> Finalizer:
    if isinstance(error, JobError | CorruptBlob | WrongKey):
        lease.log.warning("Failed with %s: %s", error.code, error.message)
        return partial(lease.attempt.fail, error.code, error.message)
    if isinstance(error, Interrupted):
        why = error
    elif is_disk_full(error):
        disk.make_room()
        why = Interrupted("disk_full", "The worker's disk is full. Give its TUNEYARD_HOME more space.", crashed=True)
    elif isinstance(error, StoreError):
        why = Interrupted(error.code, error.message, crashed=not lease.stopping)
    else:
        lease.log.error("The supervisor failed.", exc_info=error)
        why = Interrupted("internal_error", f"The worker failed with {type(error).__name__}. See its log.", True)
    if why.crashed:
        lease.log.warning("Died with %s: %s", why.code, why.message)
    else:
        lease.log.info("Stopped early.")
    return partial(lease.attempt.hand_back, why.code, why.message, why.crashed, why.out_of_memory)
