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
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tenstow._errors import Error, LimitError, UnsupportedError
from tenstow._io_binding import BINDING, IOBinding
from tenstow._runner import Runner, other_providers
from tenstow._session_options import CPU, session_without_inputs

# Without a seed of their own, these follow onnxruntime.set_seed, which cannot reach a Runner.
RANDOM = {"Bernoulli", "Dropout", "Multinomial"} | {
    f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")
}
SERVED = "_tenstow_served"


class FallbackWarning(UserWarning):
    """A patched session runs on plain ONNX Runtime."""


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
seeded = False
lock = threading.RLock()


def renew_lock() -> None:
    global lock
    lock = threading.RLock()


os.register_at_fork(after_in_child=renew_lock)


def warn(source: Any, why: object) -> None:
    model = "a model in memory" if isinstance(source, bytes) else os.fsdecode(source)
    reason = str(why).removeprefix(f"{model}: ")
    message = FallbackWarning(f"tenstow leaves {model} to plain ONNX Runtime: {reason}")
    try:
        warnings.warn(message, stacklevel=1)
    except FallbackWarning:  # The program makes warnings errors, and it ran before.
        print(message, file=sys.stderr)


def signature_of(source: Any) -> object:
    if isinstance(source, bytes):
        return None
    try:
        status = os.stat(source)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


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


def open_runner(
    path_or_bytes: Any,
    sess_options: Any = None,
    providers: Any = None,
    provider_options: Any = None,
    **keywords: Any,
) -> Runner:
    import onnxruntime

    if others := set(other_providers(providers)) & set(onnxruntime.get_available_providers()):
        raise UnsupportedError(f"it is to run on {', '.join(sorted(others))}")
    from_model = os.environ.get("ORT_LOAD_CONFIG_FROM_MODEL") == "1"
    if int(keywords.get("read_config_from_model", from_model)) == 1:
        raise UnsupportedError("its configuration is to be read from the model")
    if not isinstance(path_or_bytes, bytes) and not os.path.isfile(path_or_bytes):
        raise UnsupportedError("it is not a regular file")
    optimizers = keywords.get("disabled_optimizers")
    runner = Runner(path_or_bytes, sess_options, [CPU], disabled_optimizers=optimizers)
    for spec in *runner._inputs, *runner._outputs:
        if spec.dtype not in np.sctypeDict or np.dtype(spec.dtype).isbuiltin != 1:
            raise UnsupportedError(f'"{spec.name}" is {spec.dtype}, which NumPy lacks')
    if seeded and RANDOM & runner._operators():
        raise UnsupportedError("its random numbers follow onnxruntime.set_seed")
    return runner


class Served:
    """A session's Runner, and what it takes to make the session a plain one later."""

    def __init__(self, construct: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        self.runner = open_runner(*arguments, **keywords)
        given = self.runner._model_path
        source = arguments[0] if arguments else keywords.pop("path_or_bytes")
        self.source = source if given is None else os.path.abspath(given)
        self.signature = signature_of(self.source)
        self.construct, self.arguments, self.keywords = construct, arguments[1:], keywords
        self.attributes = attributes_of(self.runner._sess_options)
        users.add(self)

    def plain_twin(self, why: object) -> Any:
        if signature_of(self.source) != self.signature:
            raise UnsupportedError(
                f"{why}, and plain ONNX Runtime cannot take over, as {self.source!s} has changed"
            )
        twin = object.__new__(sys.modules["onnxruntime"].InferenceSession)
        with as_they_were(self.runner._sess_options, self.attributes):
            self.construct(twin, self.source, *self.arguments, **self.keywords)
        return twin

    def give_way(self, session: Any, why: object, twin: Any = None) -> None:
        with lock:
            if SERVED not in vars(session):
                return
            plain = vars(twin or self.plain_twin(why))
            vars(session).update(plain)
            del vars(session)[SERVED]
        warn(self.source, why)


def construct_session(original: Any, session: Any, *arguments: Any, **keywords: Any) -> None:
    vars(session).pop(SERVED, None)
    try:
        served = Served(original, *arguments, **keywords)
    except Exception as cause:  # If the model or the arguments are at fault, onnxruntime says so.
        why = str(cause) or type(cause).__name__
    else:
        path = served.runner._model_path
        given = {"_model_path": path, "_model_bytes": served.source if path is None else None}
        vars(session).update(given, **{SERVED: served})
        return
    original(session, *arguments, **keywords)
    warn(session._model_path or b"", why)


def is_ours_alone(runner: Runner, error: Error, names: Any, feed: Any) -> bool:
    """Whether onnxruntime might run what a Runner has refused."""
    if isinstance(error, UnsupportedError | LimitError) or not isinstance(feed, Mapping):
        return True
    # It takes any shape for an input that is declared a scalar.
    scalars = {spec.name for spec in (*runner._inputs, *runner._defaults) if spec.shape == ()}
    return any(not isinstance(name, str) for name in names or ()) or any(
        type(value) is not np.ndarray or value.ndim > (0 if name in scalars else 8)
        for name, value in feed.items()
    )


def run(
    original: Any, session: Any, output_names: Any, input_feed: Any, run_options: Any = None
) -> Any:
    served = vars(session).get(SERVED)
    if served is None:
        return original(session, output_names, input_feed, run_options)
    try:
        return served.runner.run(output_names, input_feed, run_options)
    except (Error, TypeError) as cause:
        if isinstance(cause, Error) and not is_ours_alone(
            served.runner, cause, output_names, input_feed
        ):
            raise
        why = str(cause)
    # If this fails too, the call was at fault, and the Runner stays.
    twin = served.plain_twin(why)
    outputs = original(twin, output_names, input_feed, run_options)
    served.give_way(session, why, twin)
    return outputs


def run_with_iobinding(original: Any, session: Any, iobinding: Any, run_options: Any = None) -> Any:
    if BINDING not in vars(iobinding):
        return original(session, iobinding, run_options)
    plain_run = inspect.unwrap(sys.modules["onnxruntime"].InferenceSession.run)
    return vars(iobinding)[BINDING]._run(functools.partial(run, plain_run, session), run_options)


def call_runner(original: Any, session: Any, *arguments: Any, **keywords: Any) -> Any:
    if served := vars(session).get(SERVED):
        if method := getattr(served.runner, original.__name__, None):
            with contextlib.suppress(UnsupportedError):
                return method(*arguments, **keywords)
        served.give_way(session, f"the program calls {original.__name__}")
    return original(session, *arguments, **keywords)


def find_attribute(session: Any, name: str) -> Any:
    """Only a plain session has onnxruntime's private attributes, such as `_sess`."""
    served = vars(session).get(SERVED)
    if served and name in plain_attributes():
        served.give_way(session, f"the program reads {name}")
    return object.__getattribute__(session, name)


@functools.cache
def plain_attributes() -> frozenset[str]:
    return frozenset(vars(session_without_inputs()))


def construct_binding(original: Any, binding: Any, session: Any) -> None:
    if SERVED not in getattr(session, "__dict__", ()) and not isinstance(session, Runner):
        original(binding, session)
        return
    vars(binding)[BINDING] = ours = IOBinding()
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


def patch() -> contextlib.AbstractContextManager[Any]:
    """From now on, each new onnxruntime.InferenceSession runs on a Runner if it can.

    `unpatch` undoes it, and so does the end of a `with` block on the result.
    """
    import onnxruntime

    session, binding = onnxruntime.InferenceSession, onnxruntime.IOBinding
    scope = contextlib.ExitStack()
    with lock:
        if not methods.before:
            special: dict[str, Callable[..., Any]] = {
                "run": run,
                "run_with_iobinding": run_with_iobinding,
            }
            for name in set(public_methods(session)) - {"io_binding"}:
                methods.wrap(session, name, special.get(name, call_runner))
            methods.set(session, "__getattr__", find_attribute)
            methods.wrap(binding, "__init__", construct_binding)
            for name in list(public_methods(binding)):
                methods.wrap(binding, name, call_binding)
        if not constructors.before:
            constructors.wrap(session, "__init__", construct_session)
            constructors.wrap(onnxruntime, "set_seed", note_seed)
            scope.callback(unpatch)
    return scope


def unpatch() -> None:
    """New sessions are plain again. Those that are open keep their Runners."""
    with lock:
        constructors.undo()
        if not users:
            methods.undo()


def runner_of(session: Any) -> Runner | None:
    """The Runner behind a patched session, for its statistics. None if the session is plain."""
    served = vars(session).get(SERVED)
    return served.runner if served else None
