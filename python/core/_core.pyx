# cython: auto_pickle=False, autotestdict=False, binding=False
# cython: embedsignature=True, embedsignature.format=clinic
"""The C library's calls. What can be written in Python is in the package's other modules."""

cimport cython
from cpython.buffer cimport (PyBUF_STRIDES, PyBuffer_FillInfo, PyBuffer_IsContiguous,
                             PyBuffer_Release, PyObject_GetBuffer)
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT64_MAX, UINT32_MAX, int64_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset, strlen
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from c cimport *
from c_fit cimport *
from c_run cimport *

# Neither posix.time in Cython 3.1 nor the limited API of Python 3.13 includes it.
cdef extern from "<time.h>":
    pass

cdef extern from "Python.h" nogil:
    unsigned long PyThread_get_thread_ident()
    void *PyThread_allocate_lock()
    void PyThread_free_lock(void *)
    bint PyThread_acquire_lock(void *, bint wait)
    int PyThread_acquire_lock_timed(void *, long long microseconds, bint interruptible)
    void PyThread_release_lock(void *)
    enum: PY_LOCK_ACQUIRED

import operator
import os
import threading

import numpy

import _tenstow_launcher
from tenstow._convert import as_array
from tenstow._errors import (ArgumentError, CancelledError, EngineError, Error, FileError,
                             FormatError, InvalidPlanError, LimitError, NoFitError, StateError,
                             UnavailableError, UnsupportedError, also_onnxruntimes,
                             imported_onnxruntime)
from tenstow._progress import ProgressLine
from tenstow._types import (CacheEntry, DeclaredAxis, GenerateStats, MicroNeeds, ModelMetadata,
                            ModelSurvey, RunnerStats, Spec, WeightStats)

include "calls.pxi"
include "library.pxi"
include "arrays.pxi"
include "registry.pxi"
include "plan.pxi"
include "model.pxi"
include "survey.pxi"
include "runner.pxi"
include "generate.pxi"
include "fit.pxi"

__version__ = text_of(tsw_version())
