"""A patched session's Runner, and how plain ONNX Runtime takes over from it."""

import contextlib
import copy
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tenstow import _core
from tenstow._errors import UnsupportedError
from tenstow._held_files import HeldModel
from tenstow._runner import Runner, other_providers
from tenstow._session_options import CPU
from tenstow._types import ModelSurvey, PatchOptions

# The attribute under which a patched onnxruntime.InferenceSession keeps its Served.
SERVED = "_tenstow_served"


class FallbackWarning(UserWarning):
    """A patched session runs on plain ONNX Runtime."""


def warn(source: Any, why: object) -> None:
    model = "a model in memory" if isinstance(source, bytes) else os.fsdecode(source)
    reason = str(why).removeprefix(f"{model}: ")
    message = FallbackWarning(f"tenstow leaves {model} to plain ONNX Runtime: {reason}")
    try:
        warnings.warn(message, stacklevel=1)
    except FallbackWarning:  # The program makes warnings errors, and it ran before.
        print(message, file=sys.stderr)


def attributes_of(options: Any) -> dict[str, Any]:
    members = vars(type(options)).items()
    return {name: getattr(options, name) for name, it in members if isinstance(it, property)}


@contextlib.contextmanager
def as_they_were(options: Any, before: dict[str, Any]) -> Iterator[None]:
    """A program may have changed its SessionOptions since, for another session."""
    changed = {name: now for name, now in attributes_of(options).items() if now != before[name]}
    for name in changed:
        setattr(options, name, before[name])
    try:
        yield
    finally:
        for name, now in changed.items():
            setattr(options, name, now)


@functools.cache
def subclass_of(theirs: type, fields: tuple[str, ...]) -> Any:
    def member(name: str) -> property:
        """Programs write sizes into the shape that they read, so each read is a new one."""
        return property(lambda self: copy.copy(getattr(self._ours, name)))

    members: dict[str, Any] = {name: member(name) for name in fields}
    members["__repr__"] = members["__str__"] = lambda self: repr(self._ours)
    return type(theirs.__name__, (theirs,), members)


def as_onnxruntimes(ours: NamedTuple) -> Any:
    """An instance of onnxruntime's class of the same name, which has no constructor."""
    kind = subclass_of(getattr(sys.modules["onnxruntime"], type(ours).__name__), ours._fields)
    theirs = kind.__new__(kind)
    theirs._ours = ours
    return theirs


# The private attributes of a session that a Runner can fill. onnxruntime's getters return them.
ATTRIBUTES: dict[str, Callable[[Runner], Any]] = {
    "_inputs_meta": lambda runner: list(map(as_onnxruntimes, runner.get_inputs())),
    "_outputs_meta": lambda runner: list(map(as_onnxruntimes, runner.get_outputs())),
    "_overridable_initializers": lambda runner: list(
        map(as_onnxruntimes, runner.get_overridable_initializers())
    ),
    "_model_meta": lambda runner: as_onnxruntimes(runner.get_modelmeta()),
    "_providers": Runner.get_providers,
    "_provider_options": Runner.get_provider_options,
    "_sess_options": Runner.get_session_options,
}


def check_request(source: Any, providers: Any, keywords: dict[str, Any]) -> None:
    import onnxruntime

    if others := set(other_providers(providers)) & set(onnxruntime.get_available_providers()):
        raise UnsupportedError(f"it is to run on {', '.join(sorted(others))}")
    from_model = os.environ.get("ORT_LOAD_CONFIG_FROM_MODEL") == "1"
    if int(keywords.get("read_config_from_model", from_model)) == 1:
        raise UnsupportedError("its configuration is to be read from the model")
    if not isinstance(source, bytes) and not os.path.isfile(source):
        raise UnsupportedError("it is not a regular file")


def check_model(survey: ModelSurvey, seeded: bool) -> None:
    for spec in survey.ends:
        if spec.dtype not in np.sctypeDict or np.dtype(spec.dtype).isbuiltin != 1:
            raise UnsupportedError(f'"{spec.name}" is {spec.dtype}, which NumPy lacks')
    # ONNX Runtime adds each node's number to the seed, and preparing a model renumbers the nodes.
    if seeded and survey.is_random:
        raise UnsupportedError("its random numbers follow onnxruntime.set_seed")


class Served:
    """After `seeded` come the arguments of onnxruntime's constructor, which is `construct`."""

    def __init__(
        self,
        construct: Callable[..., None],
        options: PatchOptions,
        seeded: bool,
        /,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **keywords: Any,
    ) -> None:
        check_request(path_or_bytes, providers, keywords)
        survey = _core.survey_model(path_or_bytes)
        check_model(survey, seeded)
        self.source, self.held = path_or_bytes, None
        if not isinstance(path_or_bytes, bytes):
            may_copy = not options.get("copy_weights")
            self.held = HeldModel(os.fspath(path_or_bytes), survey.data_files, may_copy)
        optimizers = keywords.get("disabled_optimizers")
        self.runner = Runner(
            path_or_bytes, sess_options, [CPU], disabled_optimizers=optimizers, **options
        )
        if self.held and self.held.has_changed():  # The Runner may have read the new one.
            raise UnsupportedError("its file changed while it was being opened")
        self.construct = lambda session, source: construct(
            session, source, sess_options, providers, provider_options, **keywords
        )
        self.attributes = attributes_of(sess_options)
        self.lock = threading.RLock()

    def plain_twin(self) -> Any:
        twin = object.__new__(sys.modules["onnxruntime"].InferenceSession)
        model = self.held.as_it_was() if self.held else contextlib.nullcontext(self.source)
        with model as source, as_they_were(self.runner._sess_options, self.attributes):
            self.construct(twin, source)
        if self.held:
            twin._model_path, twin._model_bytes = self.runner._model_path, None
        return twin

    def give_way(self, session: Any, why: object, twin: Any = None) -> None:
        with self.lock:
            if SERVED not in vars(session):
                return
            vars(session).update(vars(twin or self.plain_twin()))
            del vars(session)[SERVED]
        warn(self.source, why)
