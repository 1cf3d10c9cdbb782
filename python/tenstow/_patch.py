"""Makes onnxruntime.InferenceSession tenstow's, for code that the user does not own.

The class is changed in place, so it does not matter who has imported or subclassed it. Its
constructor tries to open a Runner, and leaves a Served object on the session. Each public method
then goes to that Runner. Whatever a Runner cannot do, at the start or later, makes the session a
plain one for good: onnxruntime's own constructor runs, with the arguments that were first given.
"""

import contextlib
import functools
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Unpack

import numpy as np

from tenstow import _core
from tenstow._convert import as_array
from tenstow._errors import CancelledError, Error, LimitError, NoFitError, UnsupportedError
from tenstow._io_binding import BINDING, IOBinding
from tenstow._runner import Runner, start_run
from tenstow._served import ATTRIBUTES, SERVED, Served, warn
from tenstow._session_options import session_without_inputs
from tenstow._types import PatchOptions, Spec

# Where a patched onnxruntime.IOBinding keeps its session, and our binding once that is replaced.
SESSION, REPLACED = "_tenstow_session", "_tenstow_replaced"
# These work as they are, on a patched binding or on the attributes that a Runner fills.
UNCHANGED = {
    "io_binding",
    "get_inputs",
    "get_outputs",
    "get_overridable_initializers",
    "get_modelmeta",
    "get_providers",
    "get_provider_options",
    "get_session_options",
}


class Changes:
    """Attributes that have been set on classes or modules, and what they were."""

    def __init__(self) -> None:
        self.before: list[tuple[Any, str, Any]] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        self.before.append((owner, name, vars(owner).get(name)))
        setattr(owner, name, value)

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """`wrapper` gets the original function ahead of the call's arguments."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        self.set(owner, name, wrapped)

    def undo(self) -> None:
        while self.before:
            owner, name, value = self.before.pop()
            delattr(owner, name) if value is None else setattr(owner, name, value)


constructors, methods = Changes(), Changes()
users: "weakref.WeakSet[Any]" = weakref.WeakSet()  # The objects that still need `methods`.
chosen: PatchOptions = {}
seeded = False
lock = threading.RLock()


def renew_lock() -> None:
    global lock
    lock = threading.RLock()
    for user in users:
        if isinstance(user, Served):
            user.lock = threading.RLock()


os.register_at_fork(after_in_child=renew_lock)


class PrivateAttribute:
    """Stands in the class for an attribute that only onnxruntime's own constructor sets.

    An object's own value comes before it, and a subclass's __getattr__ after it.
    """

    def __init__(self, name: str, provide: Callable[[Any, str], None]) -> None:
        self.name, self.provide = name, provide

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is not None:
            self.provide(instance, self.name)
            if self.name in vars(instance):
                return vars(instance)[self.name]
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}")


def provide_to_session(session: Any, name: str) -> None:
    served = vars(session).get(SERVED)
    if served and name in ATTRIBUTES:
        vars(session).setdefault(name, ATTRIBUTES[name](served.runner))
    elif served:
        served.give_way(session, f"the program reads {name}")


def provide_to_binding(binding: Any, name: str) -> None:
    if BINDING not in vars(binding) or isinstance(vars(binding)[SESSION], Runner):
        return
    session = vars(binding)[SESSION]
    if served := vars(session).get(SERVED):
        served.give_way(session, f"the program reads a binding's {name}")
    inspect.unwrap(sys.modules["onnxruntime"].IOBinding.__init__)(binding, session)
    ours = vars(binding)[REPLACED] = vars(binding).pop(BINDING)
    ours._copy_to(binding)


def add_private_attributes() -> None:
    """Their names come from a plain session, which is not made until a Runner has been."""
    import onnxruntime

    session, binding = onnxruntime.InferenceSession, onnxruntime.IOBinding
    with lock:
        for name in vars(session_without_inputs()).keys() - vars(session).keys():
            methods.set(session, name, PrivateAttribute(name, provide_to_session))
        if "_iobinding" not in vars(binding):
            methods.set(binding, "_iobinding", PrivateAttribute("_iobinding", provide_to_binding))


def construct_session(original: Any, session: Any, *arguments: Any, **keywords: Any) -> None:
    vars(session).pop(SERVED, None)
    try:
        served = Served(original, chosen, seeded, *arguments, **keywords)
    except NoFitError:  # Plain ONNX Runtime would not keep to the budget either.
        raise
    except Exception as cause:  # If the model or the arguments are at fault, onnxruntime says so.
        why = str(cause) or type(cause).__name__
    else:
        users.add(served)
        add_private_attributes()
        for name in vars(session_without_inputs()):  # It may have been constructed before.
            vars(session).pop(name, None)
        path = served.runner._model_path
        given = {"_model_path": path, "_model_bytes": served.source if path is None else None}
        vars(session).update(given, **{SERVED: served})
        return
    original(session, *arguments, **keywords)
    warn(session._model_path or b"", why)


def is_unusual(spec: Spec | None, value: Any) -> bool:
    """Whether onnxruntime might read this input otherwise than a Runner does."""
    if type(value) is not np.ndarray:
        if spec is None:
            return True
        try:
            value = as_array(value, np.dtype(spec.dtype))
        except (TypeError, ValueError, BufferError):
            return True
        if value.dtype != spec.dtype:
            return True
    # It takes any shape for an input that is declared a scalar.
    return bool(value.ndim > (0 if spec and spec.shape == () else 8))


def is_ours_alone(runner: Runner, error: Error, names: Any, feed: Any) -> bool:
    """Whether onnxruntime might run what a Runner has refused. To find out loads the model."""
    if isinstance(error, NoFitError | CancelledError):
        return False
    if isinstance(error, UnsupportedError | LimitError) or not isinstance(feed, Mapping):
        return True
    specs = {spec.name: spec for spec in (*runner._inputs, *runner._defaults)}
    return any(not isinstance(name, str) for name in names or ()) or any(
        is_unusual(specs.get(name), value) for name, value in feed.items()
    )


def run(
    original: Any, session: Any, output_names: Any, input_feed: Any, run_options: Any = None
) -> Any:
    served = vars(session).get(SERVED)
    if served is None:
        return original(session, output_names, input_feed, run_options)
    try:
        return getattr(served.runner, original.__name__)(output_names, input_feed, run_options)
    except (Error, TypeError) as cause:
        if isinstance(cause, Error) and not is_ours_alone(
            served.runner, cause, output_names, input_feed
        ):
            raise
        why = str(cause)
    # If this fails too, the call was at fault, and the Runner stays.
    twin = served.plain_twin()
    outputs = original(twin, output_names, input_feed, run_options)
    served.give_way(session, why, twin)
    return outputs


def run_of(session: Any) -> Callable[..., Any]:
    """The patched `run`, without what a subclass adds to it."""
    plain_run = inspect.unwrap(sys.modules["onnxruntime"].InferenceSession.run)
    return functools.partial(run, plain_run, session)


def run_with_ort_values(
    original: Any,
    session: Any,
    output_names: Any,
    input_dict_ort_values: Any,
    run_options: Any = None,
) -> Any:
    return run(original, session, output_names, input_dict_ort_values, run_options)


def run_async(original: Any, session: Any, *arguments: Any, **keywords: Any) -> Any:
    if SERVED not in vars(session):
        return original(session, *arguments, **keywords)
    return start_run(run_of(session), *arguments, **keywords)


def run_with_iobinding(original: Any, session: Any, iobinding: Any, run_options: Any = None) -> Any:
    if BINDING not in vars(iobinding):
        return original(session, iobinding, run_options)
    return vars(iobinding)[BINDING]._run(run_of(session), run_options)


def call_runner(original: Any, session: Any, *arguments: Any, **keywords: Any) -> Any:
    if served := vars(session).get(SERVED):
        if method := getattr(served.runner, original.__name__, None):
            with contextlib.suppress(UnsupportedError):
                return method(*arguments, **keywords)
        served.give_way(session, f"the program calls {original.__name__}")
    return original(session, *arguments, **keywords)


def construct_binding(original: Any, binding: Any, session: Any) -> None:
    if SERVED not in getattr(session, "__dict__", ()) and not isinstance(session, Runner):
        original(binding, session)
        return
    vars(binding)[BINDING] = ours = IOBinding()
    vars(binding)[SESSION] = session
    users.add(ours)


def call_binding(original: Any, binding: Any, *arguments: Any, **keywords: Any) -> Any:
    if ours := vars(binding).get(BINDING):
        return getattr(ours, original.__name__)(*arguments, **keywords)
    return original(binding, *arguments, **keywords)


def note_seed(original: Any, seed: int) -> None:
    global seeded
    seeded = True
    original(seed)


def public_methods(owner: type) -> Iterator[str]:
    for name in dir(owner):
        if not name.startswith("_") and inspect.isfunction(inspect.getattr_static(owner, name)):
            yield name


def choose(options: PatchOptions) -> None:
    global chosen
    chosen = options


def patch(**options: Unpack[PatchOptions]) -> contextlib.AbstractContextManager[Any]:
    """From now on, each new onnxruntime.InferenceSession runs on a Runner if it can.

    Each Runner gets `options`, on top of those of an earlier call. `unpatch` undoes all calls, and
    the end of a `with` block on the result undoes this one.
    """
    from multiprocessing import spawn

    import onnxruntime

    from tenstow import _children

    session, binding = onnxruntime.InferenceSession, onnxruntime.IOBinding
    if unknown := options.keys() - PatchOptions.__optional_keys__:
        known = ", ".join(PatchOptions.__annotations__)
        raise TypeError(f"patch() has no option {min(unknown)!r}; its options are {known}")
    _core.check_options(options)
    scope = contextlib.ExitStack()
    with lock:
        scope.callback(choose, chosen)
        choose(chosen | options)
        if not methods.before:
            special: dict[str, Callable[..., Any]] = {
                "run": run,
                "run_async": run_async,
                "run_with_ort_values": run_with_ort_values,
                "run_with_iobinding": run_with_iobinding,
            }
            for name in set(public_methods(session)) - UNCHANGED:
                methods.wrap(session, name, special.get(name, call_runner))
            methods.wrap(binding, "__init__", construct_binding)
            for name in list(public_methods(binding)):
                methods.wrap(binding, name, call_binding)
        if not constructors.before:
            constructors.wrap(session, "__init__", construct_session)
            constructors.wrap(onnxruntime, "set_seed", note_seed)
            constructors.wrap(
                spawn,
                "get_preparation_data",
                lambda original, name: _children.bequeath(original(name), chosen),
            )
            scope.callback(unpatch)
    return scope


def unpatch() -> None:
    """New sessions are plain again. Those that are open keep their Runners."""
    from tenstow import _children

    with lock:
        _children.renounce()
        constructors.undo()
        choose({})
        if not users:
            methods.undo()


def runner_of(session: Any) -> Runner | None:
    """The Runner behind a patched session, for its statistics. None if the session is plain."""
    served = vars(session).get(SERVED)
    return served.runner if served else None
