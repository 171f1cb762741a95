"""DINOv2 (Oquab et al. 2023) under its publisher's names.

The weights are laid out for transformers. They are loaded into timm's vision transformer, which is the same network
and spares every job the import of a second library.
"""

from pathlib import Path

import timm
import torch
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from torch import Tensor

from models.nets.backbones.base import Backbone, Family, Request
from models.nets.backbones.timm_family import Tokens

PATCH = 14
_ARCHITECTURES = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}
_RENAMED = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


def _build(request: Request) -> Backbone:
    # Random initialisation takes longer than reading the weights that replace it.
    device, weight_init = ("meta", "skip") if request.weights_name else ("cpu", "")
    with torch.device(device):
        net = timm.create_model(
            _ARCHITECTURES[request.name], img_size=request.size, num_classes=0, weight_init=weight_init
        )
    if request.weights_file:
        net.load_state_dict(_timm_state(request.weights_file, net.patch_embed.grid_size), assign=True)
    elif request.weights_name:  # A stored model's weights are about to be loaded.
        net.load_state_dict({name: torch.zeros(blank.shape) for name, blank in net.state_dict().items()}, assign=True)
    return Backbone(Tokens(net, request))


def _timm_state(path: Path, grid: tuple[int, int]) -> dict[str, Tensor]:
    state = {}
    for name, tensor in load_file(path).items():
        for old, new in _RENAMED.items():
            name = name.replace(old, new)
        state[name] = tensor.to(torch.float32, copy=True)
    state.pop("embeddings.mask_token", None)
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        state[name.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], list(grid), antialias=False).contiguous()
    return state


DINOV2 = Family(lambda: list(_ARCHITECTURES), _build, lambda name: name, lambda name: PATCH)
