"""Benchmarks, each a command. docs/performance.md has their figures."""

import models  # noqa: F401  It switches off onnxruntime's telemetry, which must come before that import.
