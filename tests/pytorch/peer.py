"""Runs one training recipe in tapegrad's pytorch_peer and in PyTorch, and compares the two."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn, optim
from torch.optim import lr_scheduler


def grouped_adamw(model):
    last = {"params": model[-1].parameters(), "lr": 0.005, "weight_decay": 0}
    return optim.AdamW([{"params": model[:-1].parameters()}, last], 0.02, weight_decay=0.1)


OPTIMIZERS = {
    "sgd": lambda m: optim.SGD(m.parameters()),
    "momentum": lambda m: optim.SGD(m.parameters(), 0.05, momentum=0.9, weight_decay=0.1),
    "nesterov": lambda m: optim.SGD(m.parameters(), 0.05, momentum=0.8, nesterov=True, weight_decay=0.1),
    "adam": lambda m: optim.Adam(m.parameters()),
    "adam_options": lambda m: optim.Adam(m.parameters(), 0.02, (0.5, 0.9), eps=1e-3, weight_decay=0.1),
    "adam_loss_scale": lambda m: optim.Adam(m.parameters()),  # A scale that never overflows must change nothing.
    "adamw": lambda m: optim.AdamW(m.parameters()),
    "adamw_groups": grouped_adamw,
    "rmsprop": lambda m: optim.RMSprop(m.parameters()),
    "rmsprop_options": lambda m: optim.RMSprop(m.parameters(), 0.003, 0.9, 1e-4, weight_decay=0.1, momentum=0.7),
}


def one_cycle(optimizer, steps, **options):
    return lr_scheduler.OneCycleLR(optimizer, [group["lr"] for group in optimizer.param_groups], steps, **options)


SCHEDULES = {
    "constant": lambda o, steps: lr_scheduler.LambdaLR(o, lambda step: 1),
    "step": lambda o, steps: lr_scheduler.StepLR(o, 6, 0.3),
    "cosine": lambda o, steps: lr_scheduler.CosineAnnealingLR(o, steps, 1e-4),
    "one_cycle": one_cycle,
    "one_cycle_options": lambda o, steps: one_cycle(
        o,
        steps,
        pct_start=0.42,
        div_factor=5,
        final_div_factor=7,
        anneal_strategy="linear",
        base_momentum=0.6,
        max_momentum=0.8,
    ),
    "one_cycle_rate_only": lambda o, steps: one_cycle(o, steps, cycle_momentum=False),
    "warm_up": lambda o, steps: lr_scheduler.LambdaLR(o, lambda step: min((step + 1) / 5, 1)),
}


@dataclass
class Recipe:
    model: str
    optimizer: str = "sgd"
    schedule: str = "constant"
    gradients: str = "plain"


def run_tapegrad(recipe, data, start=None):
    """The results and the final weights. Without `start` the model keeps tapegrad's own initialisation."""
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} BUILD_FOLDER")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file(data, folder / "data")
        if isinstance(start, Path):
            (folder / "start").symlink_to(start)
        elif start:
            save_file(start, folder / "start")
        subprocess.run([Path(sys.argv[1], "bin", "pytorch_peer"), *vars(recipe).values(), folder], check=True)
        return load_file(folder / "results"), load_file(folder / "weights")


def run_pytorch(recipe, data, model):
    optimizer = OPTIMIZERS[recipe.optimizer](model)
    schedule = SCHEDULES[recipe.schedule](optimizer, len(data["inputs"]))
    parts = 2 if recipe.gradients == "accumulate" else 1
    losses, rates = [], []
    for inputs, targets in zip(data["inputs"], data["targets"], strict=True):
        optimizer.zero_grad()
        loss = sum(
            nn.functional.mse_loss(model(x), y) for x, y in zip(inputs.chunk(parts), targets.chunk(parts), strict=True)
        )
        loss.backward()
        if recipe.gradients == "clip_norm":
            nn.utils.clip_grad_norm_(model.parameters(), 0.4)
        if recipe.gradients == "clip_value":
            nn.utils.clip_grad_value_(model.parameters(), 0.05)
        losses.append(loss.item())
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
    results = {"losses": torch.tensor(losses, dtype=torch.float64), "rates": torch.tensor(rates, dtype=torch.float64)}
    return {**results, "prediction": model.eval()(data["probe"])}, model.state_dict()


def random_data(model, inputs):
    """Targets for a stack of batches, of which the first is also the probe."""
    probe = inputs[0].clone()
    output = model.eval()(probe)
    model.train()
    return {"inputs": inputs, "targets": torch.randn(len(inputs), *output.shape, dtype=output.dtype), "probe": probe}


def relative_error(actual, expected):
    """The largest difference over the largest expected magnitude."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    error = ((actual - expected).abs().max() / expected.abs().max()).item()
    return 0.0 if torch.equal(actual, expected) else error


def require(what, error, tolerance):
    print(f"{what}: {error:.1e}")
    if not error <= tolerance:
        sys.exit(f"FAILED: that is over {tolerance:.0e}")


def compare_training(recipe, model, inputs, tolerance):
    data = random_data(model, inputs)
    ours = run_tapegrad(recipe, data, model.state_dict())
    errors = []
    for actual, expected in zip(ours, run_pytorch(recipe, data, model), strict=True):
        assert actual.keys() == expected.keys(), actual.keys() ^ expected.keys()
        errors += [relative_error(actual[name], expected[name]) for name in expected]
    require(" ".join([*vars(recipe).values(), str(inputs.dtype)]), torch.tensor(errors).max().item(), tolerance)
