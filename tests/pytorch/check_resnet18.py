#!/usr/bin/env python3
"""ResNet-18 with published weights gives PyTorch's logits. It downloads 45 MB once."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import peer
import peer_models

weights = Path(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
model = peer_models.resnet18().eval()
model.load_state_dict(load_file(weights), strict=True)

torch.manual_seed(0)
blobs = torch.nn.functional.interpolate(torch.randn(4, 3, 14, 14), size=224, mode="bilinear")
images = blobs + 0.2 * torch.randn_like(blobs)
data = {"inputs": torch.zeros(0), "targets": torch.zeros(0), "probe": images}
results, _ = peer.run_tapegrad(peer.Recipe("resnet18"), data, weights)
error = peer.relative_error(results["prediction"], model(images))
peer.require("ResNet-18's logits differ from PyTorch's, over the largest", error, 1e-4)
