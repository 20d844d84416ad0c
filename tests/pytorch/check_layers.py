#!/usr/bin/env python3
"""The layers train as their namesakes do, and a model trained here loads into PyTorch and predicts the same."""

import torch

import peer
import peer_models

torch.manual_seed(0)
batches = {
    "signals": torch.randn(5, 4, 2, 24),
    "images": torch.randn(5, 4, 3, 12, 13),
    "volumes": torch.randn(5, 4, 128),
    "tokens": torch.randint(11, (5, 4, 5)),
}
for name, inputs in batches.items():
    build, recipe = getattr(peer_models, name), peer.Recipe(name, "momentum")
    peer.compare_training(recipe, build().double(), inputs.double() if inputs.is_floating_point() else inputs, 1e-10)

    model = build()
    data = peer.random_data(model, inputs)
    results, weights = peer.run_tapegrad(recipe, data)
    model.load_state_dict(weights, strict=True)
    error = peer.relative_error(results["prediction"], model.eval()(data["probe"]))
    peer.require(f"{name}, trained here and loaded with strict=True", error, 1e-5)
print("models trained here load into PyTorch and predict the same")
