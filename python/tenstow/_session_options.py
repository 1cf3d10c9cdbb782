"""An onnxruntime.SessionOptions as the library's settings. Each is applied, or refused.

The object cannot list what its methods were given. It does answer for a config entry whose key is
known. For the rest, ONNX Runtime loads a tiny model with the same names as the real one, and what
it makes of that shows which dimensions are fixed and which initializers are replaced.
"""

import functools
import inspect
import os
import struct
from collections.abc import Iterable, Sequence
from typing import Any

from tenstow import _core
from tenstow._config_keys import CONFIG_KEYS
from tenstow._errors import ArgumentError, FileError, FormatError, UnsupportedError
from tenstow._types import DeclaredAxis, Path

CPU = "CPUExecutionProvider"
# Every wheel lists the second, and it computes nothing.
HARMLESS_PROVIDERS = {CPU, "AzureExecutionProvider"}
# Other attributes concern logging, or the memory that the runner now manages.
FIXED_ATTRIBUTES = (
    "execution_mode",
    "execution_order",
    "use_per_session_threads",
    "enable_mem_reuse",
    "enable_profiling",
    "optimized_model_filepath",
)
MARK = struct.pack("<f", 7.0657e-23)  # A value that nobody would replace a weight with.
FLOAT = 1
MOST_THREADS = 1024
NAMES_IN_A_PROBE = 500
SHAPED, MARKED = "tenstow probe input", "tenstow probe output"


def settings_of(
    options: Any, source: Path | bytes, disabled_optimizers: Iterable[str] | None = None
) -> dict[str, str]:
    settings = settings_in(options, source)
    if disabled_optimizers:
        key = "optimization.disable_specified_optimizers"
        settings[key] = ";".join(
            sorted({*disabled_optimizers, *settings.get(key, "").split(";")} - {""})
        )
    return settings


def settings_in(options: Any, source: Path | bytes) -> dict[str, str]:
    if options is None:
        return {}
    defaults = type(options)()
    for name in FIXED_ATTRIBUTES:
        if getattr(options, name) != getattr(defaults, name):
            raise UnsupportedError(f"sess_options.{name} must be {getattr(defaults, name)!r}")
    if options.has_providers():
        raise UnsupportedError(f"sess_options names providers, but a Runner uses only {CPU}")
    if options.intra_op_num_threads > MOST_THREADS:  # The probe would start them all.
        raise ArgumentError(
            f"{options.intra_op_num_threads} threads are more than the limit of {MOST_THREADS}"
        )
    settings = config_entries(options)
    # The library would refuse these too, but not before the probe had written its files.
    for key in ("ep.context_enable", "session.collect_node_memory_stats_to_file"):
        if settings.get(key, "0") != "0":
            raise UnsupportedError(f"sess_options has {key}, but a Runner writes no such files")
    if options.graph_optimization_level != defaults.graph_optimization_level:
        level = options.graph_optimization_level.name.removeprefix("ORT_").removeprefix("ENABLE_")
        settings["graph_optimization_level"] = level.lower()
    if options.use_deterministic_compute:
        settings["use_deterministic_compute"] = "1"
    # A pipe could be read only once.
    if not isinstance(source, bytes) and os.path.exists(source) and not os.path.isfile(source):
        raise UnsupportedError("sess_options need a model in a regular file, or its bytes")
    try:
        values, axes, has_files = _core.names_in_model(source)
    except (FileError, FormatError):
        return settings  # Opening it gives the better message.
    if has_files:
        check_no_files_in_memory(options)
    return settings | probe(options, values, axes)


def config_entries(options: Any) -> dict[str, str]:
    entries = {}
    for key in CONFIG_KEYS:
        try:
            entries[key] = options.get_session_config_entry(key)
        except RuntimeError:
            continue
    return entries


def plain_session(model: Path | bytes, options: Any) -> Any:
    """One of onnxruntime's own, even while that is patched."""
    from onnxruntime import InferenceSession  # The caller has imported it, to make the options.

    session = InferenceSession.__new__(InferenceSession)
    inspect.unwrap(InferenceSession.__init__)(session, model, options, [CPU], enable_fallback=0)
    return session


def load(model: Path | bytes, options: Any, what: str) -> Any:
    try:
        return plain_session(model, options)
    except Exception as cause:  # Its exceptions have no common base.
        raise UnsupportedError(
            f"sess_options is not valid, or has {what}, which a Runner cannot apply: {cause}"
        ) from None


def probe(options: Any, values: Sequence[bytes], axes: Sequence[DeclaredAxis]) -> dict[str, str]:
    """Refuses replaced initializers, and returns the fixed dimensions as settings."""
    names = sorted({axis.name for axis in axes} - {""})
    denotations = sorted({axis.denotation for axis in axes} - {""})
    keys = [f"dimension.{name}" for name in names] + [f"denotation.{d}" for d in denotations]
    dims = [field(2, os.fsencode(n)) for n in names] + [
        field(3, os.fsencode(d)) for d in denotations
    ]
    shaped = field(11, value_info(SHAPED.encode(), dims))  # One input has all of the dimensions.
    marked = [MARKED.encode(), *filter(None, values)]
    # ONNX Runtime takes time in the square of a model's outputs.
    for first in range(0, len(marked), NAMES_IN_A_PROBE):
        session = probe_initializers(options, shaped, marked[first : first + NAMES_IN_A_PROBE])
    shape = session.get_inputs()[0].shape
    return {key: str(n) for key, n in zip(keys, shape, strict=True) if isinstance(n, int)}


def probe_initializers(options: Any, graph: bytes, names: Sequence[bytes]) -> Any:
    """Each name is an initializer, since folding may make any value one, and an output."""
    stored, typed = field(2, FLOAT) + field(9, MARK), field(2, field(1, field(1, FLOAT)))
    parts = [
        field(5, stored + field(8, name)) + field(12, field(1, name) + typed) for name in names
    ]
    session = load(model_of(graph + b"".join(parts)), options, "initializers")
    binding = session.io_binding()  # Unlike `run`, it lets the input be left out.
    for output in session.get_outputs():
        binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    for output, value in zip(session.get_outputs(), binding.get_outputs(), strict=True):
        if value.data_type() != "tensor(float)" or value.numpy().tobytes() != MARK:
            raise UnsupportedError(
                f'sess_options replaces the initializer "{output.name}", which a Runner cannot do'
            )
    return session


def check_no_files_in_memory(options: Any) -> None:
    """With files in memory, ONNX Runtime fails on external data that is not in one of them."""
    import tempfile  # Slow to import, and seldom needed.

    location = field(13, field(1, b"location") + field(2, b"probe.data")) + field(14, 1)
    graph = field(5, tensor(b"weight", location)) + field(12, value_info(b"weight", None))
    with tempfile.TemporaryDirectory(prefix="tenstow-") as folder:
        _core.save_file(os.path.join(folder, "probe.data"), MARK)
        _core.save_file(os.path.join(folder, "probe.onnx"), model_of(graph))
        load(os.path.join(folder, "probe.onnx"), options, "external initializers")


def check_no_adapters(run_options: Any) -> None:
    """A LoRA adapter adds its weights to the inputs, so a model without inputs refuses it."""
    try:
        session_without_inputs().run(None, {}, run_options)
    except Exception:
        if not run_options.terminate:
            raise UnsupportedError(
                "run_options has an active adapter; feed its weights as inputs instead"
            ) from None


@functools.cache
def session_without_inputs() -> Any:
    from onnxruntime import SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = 1
    name = MARKED.encode()
    graph = field(5, tensor(name, field(9, MARK))) + field(12, value_info(name, None))
    return plain_session(model_of(graph), options)


# ONNX's protobuf messages, by their fields' numbers.


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def tensor(name: bytes, storage: bytes) -> bytes:
    return field(2, FLOAT) + field(8, name) + storage


def value_info(name: bytes, dims: Sequence[bytes] | None) -> bytes:
    shape = b"" if dims is None else field(2, b"".join(field(1, dim) for dim in dims))
    return field(1, name) + field(2, field(1, field(1, FLOAT) + shape))


def model_of(graph: bytes) -> bytes:
    return field(1, 8) + field(8, field(2, 13)) + field(7, field(2, b"probe") + graph)
