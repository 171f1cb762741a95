"""Work for a fork server that needs no PyTorch, and misbehaves as its payload says."""

import ctypes
import os
import subprocess
import sys
import time

from models.core.errors import JobError, LoaderStalled, Stopped


def preload():
    pass


def work(payload, reporter):
    match payload["do"]:
        case "hog":
            # A grandchild, and native code that never lets go of the interpreter's lock.
            helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            reporter.event("helper", str(helper.pid))
            ctypes.PyDLL(None).sleep(600)
        case "wait":
            reporter.event("waiting", "")
            while not reporter.should_stop():
                time.sleep(0.01)
            raise Stopped
        case "print":
            sys.stdout.buffer.write(payload["text"].encode() * payload["times"] + b"\xff\0")
        case "exit":
            print("last words")
            os._exit(3)
        case "raise":
            raise {
                "key": KeyError("lr"),
                "gpu": RuntimeError("CUDA error"),
                "loader": LoaderStalled("No batch came."),
                "job": JobError("diverged", "NaN."),
            }[payload["what"]]
    return {"environment": dict(os.environ)}
