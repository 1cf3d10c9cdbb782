"""A graph of operators, from which the planner derives lifetimes and shared storage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

OpKind = Literal["other", "view", "elementwise", "concat", "slice", "split"]


class Value(NamedTuple):
    """A tensor of `size` bytes. `dtype` is NumPy's name.

    A variable keeps its contents from run to run. An external value gets no place in the arena.
    """

    size: int
    dtype: str
    kind: Literal["activation", "variable", "external"] = "activation"


class Op(NamedTuple):
    """One step, which reads and writes values by name. Its `kind` says what they may share.

    view: the first output has the bytes of the first input.
    elementwise: the first output may overwrite an input of its size and element size.
    concat: the first output has the bytes of the inputs, one after another.
    slice: the first output has the bytes of the first input from `offset` on.
    split: the outputs have the bytes of the first input, one after another.
    """

    inputs: Sequence[str]
    outputs: Sequence[str]
    kind: OpKind = "other"
    offset: int = 0


@dataclass(frozen=True)
class Graph:
    """Values by name, and operators in the order in which they run."""

    values: Mapping[str, Value]
    ops: Sequence[Op]
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
