#!/usr/bin/env python3
"""Each optimizer, schedule and treatment of gradients gives PyTorch's losses, rates and weights over 20 steps."""

import torch

import peer
import peer_models

recipes = [peer.Recipe("mlp", optimizer, schedule) for optimizer in peer.OPTIMIZERS for schedule in peer.SCHEDULES]
recipes += [
    peer.Recipe("mlp", optimizer, gradients=gradients)
    for optimizer in ("momentum", "adam_loss_scale")
    for gradients in ("accumulate", "clip_norm", "clip_value")
]
torch.manual_seed(0)
for recipe in recipes:
    for dtype, tolerance in ((torch.float64, 1e-12), (torch.float32, 2e-5)):
        peer.compare_training(recipe, peer_models.mlp().to(dtype), torch.randn(20, 6, 5, dtype=dtype), tolerance)
print(f"{len(recipes)} recipes agree with PyTorch over 20 steps")
