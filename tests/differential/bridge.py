"""Runs a case in lull, through bridge.cc."""

import ctypes
import itertools

import torch

_NAME, _USED = b"dltensor_versioned", b"used_dltensor_versioned"


def _python_function(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_open = _python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_rename = _python_function("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_wrap = _python_function(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)


class LullError(Exception):
    pass


def _export(tensor):
    capsule = tensor.detach().__dlpack__(max_version=(1, 0))
    pointer = _open(capsule, _NAME)
    _rename(capsule, _USED)
    return ctypes.c_void_p(pointer)


class Lull:
    def __init__(self, path):
        self._library = ctypes.CDLL(path)
        self._library.case_name.restype = self._library.run_case.restype = ctypes.c_char_p

    def names(self):
        found = itertools.takewhile(bool, map(self._library.case_name, itertools.count()))
        return {name.decode() for name in found}

    def run(self, name, inputs, seed):
        """The result, each input afterwards, and with a seed each float's gradient."""
        count = len(inputs)
        names = (ctypes.c_char_p * count)(*(key.encode() for key in inputs))
        tensors = (ctypes.c_void_p * count)(*map(_export, inputs.values()))
        outputs = (ctypes.c_void_p * (1 + 2 * count))()
        start = None if seed is None else _export(seed)
        if error := self._library.run_case(name.encode(), count, names, tensors, start, outputs):
            raise LullError(error.decode())
        return [torch.from_dlpack(_wrap(output, _NAME, None)) for output in outputs if output]
