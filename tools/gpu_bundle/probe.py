"""Loads NVIDIA's libraries as lull does, and prints what they say of the device as JSON.

It is a process of its own, since a library may crash or hang.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

# From cudnn_graph.h.
DEVICEPROP_DESCRIPTOR, DEVICE_ID, JSON_REPRESENTATION = 38, 2700, 2702
TYPE_INT32, TYPE_CHAR = 23, 24


def load(soname: str) -> ctypes.CDLL:
    folders = filter(None, os.environ.get("LULL_CUDA_PATH", "").split(":"))
    paths = (Path(folder, soname) for folder in folders)
    return ctypes.CDLL(next((str(path) for path in paths if path.exists()), soname))


def call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := library[name](*arguments):
        sys.exit(f"{name} failed with status {status}")


def versions() -> dict[str, object]:
    driver, nvrtc = load("libcuda.so.1"), load("libnvrtc.so.13")
    cublas, cudnn = load("libcublasLt.so.13"), load("libcudnn.so.9")
    version, count, device, major, minor = (ctypes.c_int() for _ in range(5))
    name = ctypes.create_string_buffer(256)
    call(driver, "cuInit", 0)
    call(driver, "cuDriverGetVersion", ctypes.byref(version))
    call(driver, "cuDeviceGetCount", ctypes.byref(count))
    call(driver, "cuDeviceGet", ctypes.byref(device), 0)
    call(driver, "cuDeviceGetName", name, len(name), device)
    call(nvrtc, "nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return {
        "GPU": name.value.decode(),
        "GPUs": count.value,
        "driver's CUDA": version.value,
        "NVRTC": f"{major.value}.{minor.value}",
        "cuBLASLt": cublas.cublasLtGetVersion(),
        "cuDNN": cudnn.cudnnGetVersion(),
    }


def cudnn_description() -> object:
    """What cuDNN needs to plan for this GPU on a machine that has none."""
    cudnn = load("libcudnn.so.9")
    descriptor, size = ctypes.c_void_p(), ctypes.c_int64()
    call(cudnn, "cudnnBackendCreateDescriptor", DEVICEPROP_DESCRIPTOR, ctypes.byref(descriptor))
    first = TYPE_INT32, ctypes.c_int64(1), ctypes.byref(ctypes.c_int32(0))
    call(cudnn, "cudnnBackendSetAttribute", descriptor, DEVICE_ID, *first)
    call(cudnn, "cudnnBackendFinalize", descriptor)
    attribute = descriptor, JSON_REPRESENTATION, TYPE_CHAR
    call(cudnn, "cudnnBackendGetAttribute", *attribute, ctypes.c_int64(), ctypes.byref(size), None)
    text = ctypes.create_string_buffer(size.value + 1)
    call(cudnn, "cudnnBackendGetAttribute", *attribute, size, ctypes.byref(size), text)
    return json.loads(text.value)


if __name__ == "__main__":
    print(json.dumps({"versions": versions, "cudnn": cudnn_description}[sys.argv[1]]()))
