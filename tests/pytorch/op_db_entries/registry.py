"""An entry says how tapegrad computes one op of PyTorch's database, from that op's own arguments."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from library import Tensor, tg

ENTRIES = {}
OTHERWISE_COVERED = {}


class Differs(Exception):
    """The sample uses a difference from PyTorch that docs/ops.md lists. It is counted, and left out."""


@dataclass
class Entry:
    name: str
    compute: Callable
    core: list
    floats: bool
    integers: bool
    reference: Callable | None
    order: int
    temper: Callable | None


def entry(*names, core="", floats=True, integers=False, reference=None, order=2, temper=None):
    """`names` are the database's, with "/variant" where it has several. `core` names the Core ATen ops that they are.

    `reference(op, *arguments)` stands in for PyTorch's op, where docs/ops.md defines ours in terms of it.
    `order` is 1 where PyTorch has no second derivative, though its database says so.
    `temper(input)` is the first input in f32, where the database's own leaves that dtype no digit of the gradient.
    """

    def register(compute):
        for name in names:
            ENTRIES[name] = Entry(name, compute, core.split(), floats, integers, reference, order, temper)
        return compute

    return register


def without_samples(core):
    """A check of its own, for Core ATen ops that have no samples in the database, or random results."""

    def register(check):
        OTHERWISE_COVERED[core] = check
        return check

    return register


def like(value, x):
    """A tensor or a number as a tensor of x's dtype, since tapegrad promotes nothing."""
    if not isinstance(value, Tensor):
        return tg.tensor(torch.tensor(value, dtype=tg.dtype(x)))
    return value if tg.dtype(value) == tg.dtype(x) else tg.cast(value, tg.dtype(x))


def axes(dim):
    return [] if dim is None else dim


def per_axis(value, rank):
    values = [value] if isinstance(value, int) else list(value)
    return values * rank if len(values) == 1 else values


def reduction_of(name):
    return f"TG_REDUCE_{name.upper()}"
