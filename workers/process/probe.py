"""Runs a few kernels on one device: `python -m workers.process.probe DEVICE`. A failure's last line gives the cause."""

import math
import sys

import torch


def run_kernels(device: str) -> None:
    """On a GPU, one each of cuDNN and cuBLAS and some of PyTorch's own, since each supports its own architectures."""
    ones = torch.ones(8, 8, 3, 3, device=device)
    nines = torch.conv2d(ones, ones).flatten(1) / 8
    total = (nines @ nines).sum().item()
    if not math.isclose(total, expected := 8 * 8 * 8 * 9 * 9, rel_tol=0.01):  # A fast convolution isn't exact.
        raise ArithmeticError(f"A sum came to {total}, not {expected}")


def _build() -> str:
    if not torch.version.cuda:
        return "built without CUDA"
    architectures = " ".join(torch.cuda.get_arch_list())
    return f"built for CUDA {torch.version.cuda}" + (f" and {architectures}" if architectures else "")


if __name__ == "__main__":
    try:
        run_kernels(sys.argv[1])
    except Exception as error:
        # Only the first sentence gives the cause. PyTorch's messages go on with advice on debugging.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
        sys.exit(f"PyTorch {torch.__version__}, {_build()}, can't run a kernel on it: {cause}.")
