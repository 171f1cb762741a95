"""All machine learning. Internal: it gets folders and callbacks, and knows nothing of the service."""

import os

# These libraries report to their makers unless told not to, and look as they are imported. onnxruntime would also leave
# a lasting id for the machine in the user's home. Child processes inherit the variables.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
