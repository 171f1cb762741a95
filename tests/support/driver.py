"""An NVIDIA driver that lists GPUs and can run nothing, for processes with its folder in LD_LIBRARY_PATH."""

import subprocess

from tests.support.needs import need_program

SOURCE = """
#include <cstdio>
extern "C" {
int cuInit(unsigned) { return STATUS; }
int cuGetErrorString(int, const char** text) { *text = "the kernel module is of another release"; return 0; }
int cuDriverGetVersion(int* version) { *version = 11040; return 0; }
int cuDeviceGetCount(int* count) { *count = COUNT; return 0; }
int cuDeviceGet(int* device, int index) { *device = index; return 0; }
int cuDeviceGetName(char* name, int size, int device) { snprintf(name, size, "Mock %c", 'A' + device); return 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { *bytes = size_t(16) << 30; return 0; }
int cuDeviceGetAttribute(int* value, int which, int) { *value = which == 75 ? 6 : which == 76 ? 1 : 0; return 0; }
}
"""


def mock_driver(folder, count=1, status=0, name="libcuda.so.1"):
    """A driver for CUDA 11.4 with GPUs of sm_61. `status` is what starting it returns."""
    folder.mkdir()
    options = ("-shared", "-fPIC", f"-DCOUNT={count}", f"-DSTATUS={status}")
    command = [need_program("g++"), *options, "-o", folder / name, "-x", "c++", "-"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return folder
