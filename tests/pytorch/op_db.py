#!/usr/bin/env python3
"""Holds our ops to the samples of PyTorch's own database: values, gradients and second derivatives.

PyTorch computes in f64, from inputs that are rounded to the dtype under test. op_db_entries/ says which call of ours
stands for each op. The run ends with the count of Core ATen ops that are covered, and the list of those left out.
"""

import argparse
import importlib
import random
import sys
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

from library import Refused, Tensor, tg
from op_db_entries.registry import ENTRIES, OTHERWISE_COVERED, Differs

# An error is relative to the element plus the typical size in its tensor. Gradients get ten times as much.
TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.int64: 0}
DERIVATIVES = {torch.float64: 2, torch.float32: 1}
MOST_ELEMENTS = 1 << 21


def core_aten_ops():
    names = (name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    overloads = (name.partition(".")[::2] for name in names)
    found = (
        (op, getattr(getattr(torch.ops.aten, op, None), overload or "default", None)) for op, overload in overloads
    )
    return {op for op, overload in found if overload is not None and torch.Tag.core in overload.tags}


def assert_close(what, got, want, tolerance):
    got, want = tg.to_torch(got) if isinstance(got, Tensor) else torch.as_tensor(got), torch.as_tensor(want).detach()
    assert got.shape == want.shape, f"{what} has shape {list(got.shape)}, not {list(want.shape)}"
    if not want.is_floating_point():
        assert torch.equal(got.to(torch.int64), want.to(torch.int64)), f"{what} is {got}, not {want}"
        return
    assert got.is_floating_point(), f"{what} has dtype {got.dtype}"
    rounded, got, limits = want.to(got.dtype).double(), got.double(), torch.finfo(got.dtype)
    typical = want[want.isfinite()].abs().mean().nan_to_num(0).clamp(max=limits.max)
    allowed = tolerance * (want.abs() + typical + 1e-3) + limits.tiny
    close = (got == rounded) | (got.isnan() & want.isnan()) | (((got - want).abs() <= allowed) & want.isfinite())
    assert close.all(), f"{what} has {got[~close][:4].tolist()} for {want[~close][:4].tolist()}"


def assert_all_close(what, got, want, tolerance):
    assert len(got) == len(want), f"there are {len(got)} of {what}, not {len(want)}"
    for index, pair in enumerate(zip(got, want, strict=True)):
        assert_close(f"{what} {index}", *pair, tolerance)


def grads(outputs, cotangents, inputs, **options):
    pairs = [(y, g) for y, g in zip(outputs, cotangents, strict=True) if y.requires_grad]
    if not pairs:
        return [torch.zeros_like(x) for x in inputs]
    outputs, cotangents = zip(*pairs, strict=True)
    return torch.autograd.grad(outputs, inputs, cotangents, materialize_grads=True, **options)


class Trial:
    """One sample, on both sides. `leaves` pairs each of PyTorch's tensors that needs a gradient with ours."""

    def __init__(self, sample, dtype):
        self.dtype, self.leaves, self.pairs = dtype, [], {}
        given = (sample.input, *sample.args), sample.kwargs
        self.theirs = tree_map_only(torch.Tensor, lambda x: self.pair(x)[0], given)
        self.ours = tree_map_only(torch.Tensor, lambda x: self.pair(x)[1], given)

    def pair(self, x):
        if id(x) not in self.pairs:
            self.pairs[id(x)] = self.new_pair(x, x.requires_grad and self.dtype in DERIVATIVES)
        return self.pairs[id(x)]

    def new_pair(self, x, is_leaf):
        if not x.is_floating_point():
            return x.clone(), tg.tensor(x.to(self.dtype if x.dtype == torch.bool else torch.int64))
        rounded = x.detach().to(self.dtype if self.dtype.is_floating_point else torch.float64).contiguous()
        pair = rounded.to(torch.float64, copy=True).requires_grad_(is_leaf), tg.tensor(rounded)
        if is_leaf:
            tg.set_requires_grad(pair[1], True)
            self.leaves.append(pair)
        return pair

    def random_like(self, tensors, are_leaves):
        pairs = [self.new_pair(torch.randn(x.shape, dtype=torch.float64), are_leaves) for x in tensors]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def inputs(self):
        return [pair[0] for pair in self.leaves], [pair[1] for pair in self.leaves]


def check_derivatives(trial, wanted, got, order):
    tolerance = 10 * TOLERANCES[trial.dtype]
    inputs, our_inputs = trial.inputs()
    seeds, our_seeds = trial.random_like(wanted, True)
    first = grads(wanted, seeds, inputs, create_graph=order > 1)
    assert_all_close("gradient", tg.grads(got, our_seeds, our_inputs, keep_graph=True), first, tolerance)
    if order < 2:
        return
    our_first = tg.grads(got, our_seeds, our_inputs, create_graph=True)
    assert_all_close("gradient in ops", our_first, first, tolerance)
    directions, our_directions = trial.random_like(first, False)
    inputs, our_inputs = trial.inputs()  # With the seeds, whose derivative is the tangent.
    second = grads(first, directions, inputs)
    assert_all_close("second derivative", tg.grads(our_first, our_directions, our_inputs), second, 10 * tolerance)


def check_sample(entry, info, sample, dtype):
    if entry.temper and dtype == torch.float32:
        sample.input = entry.temper(sample.input)
    trial = Trial(sample, dtype)
    got = tree_leaves(entry.compute(*trial.ours[0], **trial.ours[1]))
    reference = entry.reference or (lambda op, *arguments, **options: op(*arguments, **options))
    wanted = tree_leaves(reference(info.op, *trial.theirs[0], **trial.theirs[1]))
    assert_all_close("output", got, wanted, TOLERANCES[dtype])
    pairs = [(y, ours) for y, ours in zip(wanted, got, strict=True) if torch.is_tensor(y) and y.requires_grad]
    if trial.leaves and pairs and info.supports_autograd:
        order = min(DERIVATIVES[dtype], 1 + info.supports_gradgrad, entry.order)
        check_derivatives(trial, *zip(*pairs, strict=True), order)


def samples_of(info, dtype, most):
    source = torch.float64 if dtype.is_floating_point else dtype
    with_grad = dtype.is_floating_point and info.supports_autograd
    samples = [
        sample
        for sample in info.sample_inputs("cpu", source, requires_grad=with_grad, set_seed=False)
        if not torch.is_tensor(sample.input) or sample.input.numel() <= MOST_ELEMENTS
    ]
    return random.sample(samples, len(samples)) if most else samples


def check_entry(entry, info, args, differences):
    """The numbers of samples that passed, and the failures."""
    passed, failures = 0, []
    for dtype in TOLERANCES:
        if not (entry.floats if dtype.is_floating_point else entry.integers):
            continue
        torch.manual_seed(args.seed)
        random.seed(args.seed)
        ran = 0
        for sample in samples_of(info, dtype, args.samples):
            try:
                with tg.scope():
                    check_sample(entry, info, sample, dtype)
                passed += 1
            except Differs as difference:
                differences[f"{entry.name}: {difference}"] += 1
                continue
            except (AssertionError, Refused, RuntimeError, TypeError) as error:
                failures.append(f"{entry.name} in {dtype}: {str(error)[:300]}\n    {sample.summary()[:400]}")
            if (ran := ran + 1) == args.samples:
                break
    return passed, failures if passed or failures else [f"{entry.name}: no sample ran"]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns of names in the database, or of entry files")
    parser.add_argument("--samples", type=int, default=0, help="the most for each op and dtype; 0 is all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--min-core", type=int, default=0, help="fail if fewer Core ATen ops are covered")
    parser.add_argument("--differences", action="store_true", help="list the samples that are left out, by cause")
    return parser.parse_args()


def is_chosen(name, function, patterns):
    return any(fnmatch(name, pattern) or function.__module__ == f"op_db_entries.{pattern}" for pattern in patterns)


def main():
    args = parse_arguments()
    torch.set_num_threads(1)
    tg.open(args.build, device=args.device, strict=args.strict)
    for file in sorted(Path(__file__).with_name("op_db_entries").glob("*.py")):
        importlib.import_module(f"op_db_entries.{file.stem}")
    infos = {f"{info.name}/{info.variant_test_name}".removesuffix("/"): info for info in op_db}
    entries = [entry for entry in ENTRIES.values() if is_chosen(entry.name, entry.compute, args.only)]
    core, covered, broken, differences, passed, failed = core_aten_ops(), set(), set(), Counter(), 0, 0
    for entry in entries:
        assert core.issuperset(entry.core), f"{entry.name} names an op that is not in Core ATen"
        count, failures = check_entry(entry, infos[entry.name], args, differences)
        passed, failed = passed + count, failed + len(failures)
        (broken if failures else covered).update(entry.core)
        for failure in failures[:3]:
            print(failure, flush=True)
    for names, check in OTHERWISE_COVERED.items():
        if is_chosen(names, check, args.only):
            with tg.scope():
                check()
            covered.update(names.split())
    covered = (covered - broken) & core
    for cause, count in sorted(differences.items()) if args.differences else ():
        print(f"{count:5} left out of {cause}")
    if args.only == ["*"]:
        print("Core ATen ops left out:", *sorted(core - covered))
    print(f"op_db: {len(entries)} ops; {passed} samples passed, {failed} failed, {differences.total()} left out")
    print(f"Core ATen ops covered: {len(covered)} of {len(core)}")
    return int(failed > 0 or len(covered) < args.min_core)


if __name__ == "__main__":
    sys.exit(main())
