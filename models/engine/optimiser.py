"""What changes the weights in one phase: the optimiser, gradient scaling and clipping, and the moving average."""

from collections import defaultdict

import torch
from torch import Tensor

from models.core.contract import Json
from models.core.spec import TrainSpec
from models.core.tensors import Tensors
from models.engine.device import Device
from models.engine.plan import Phase
from models.engine.schedule import lr_factor
from models.pipeline import Network


class Optimiser:
    def __init__(self, network: Network, weights: Tensors, train: TrainSpec, phase: Phase, device: Device) -> None:
        """`weights` are the live tensors that training may change, buffers included."""
        self._train = train
        self._phase = phase
        groups = _parameter_groups(network, train)
        self._parameters = [parameter for group in groups for parameter in group["params"]]
        self._inner: torch.optim.Optimizer
        if train.optimizer == "sgd":
            self._inner = torch.optim.SGD(groups, phase.lr, momentum=0.9, nesterov=True, fused=True)
        else:
            self._inner = torch.optim.AdamW(groups, phase.lr, fused=True)
        self.scaler = torch.amp.GradScaler(device.torch.type, enabled=device.precision == "fp16")
        self._start_momentum()
        live = {name: tensor for name, tensor in weights.items() if train.ema and tensor.is_floating_point()}
        self.average = {name: tensor.clone() for name, tensor in live.items()}
        """Empty without `train.ema`."""
        self._live, self._averaged = list(live.values()), list(self.average.values())

    def step(self, step: int) -> float:
        """Apply the accumulated gradients as the run's step number `step`, and return the learning rate used."""
        step -= self._phase.first_step
        lr = self._phase.lr * lr_factor(self._train, step, self._phase.steps)
        for group in self._inner.param_groups:
            group["lr"] = lr * group["lr_scale"]
        if self._train.clip_norm:
            self.scaler.unscale_(self._inner)
            torch.nn.utils.clip_grad_norm_(self._parameters, self._train.clip_norm)
        self.scaler.step(self._inner)
        self.scaler.update()
        self._inner.zero_grad()
        if self._train.ema:
            # A young average forgets quickly, or a short run would mostly keep its initial weights.
            decay = min(self._train.ema, (1 + step) / (10 + step))
            torch._foreach_lerp_(self._averaged, self._live, 1 - decay)
        return lr

    def state(self) -> tuple[Tensors, Json]:
        tensors = {f"average/{name}": tensor for name, tensor in self.average.items()}
        for index, entries in self._inner.state_dict()["state"].items():
            tensors |= {f"{index}/{key}": tensor for key, tensor in entries.items()}
        return tensors, self.scaler.state_dict()

    def restore(self, tensors: Tensors, scaler: Json) -> None:
        state: dict[int, Tensors] = defaultdict(dict)
        for name, tensor in tensors.items():
            owner, _, key = name.partition("/")
            if owner == "average":
                self.average[key].copy_(tensor)
            else:
                state[int(owner)][key] = (
                    tensor.clone() if key == "step" else _like(self._parameters[int(owner)], tensor)
                )
        self._inner.load_state_dict(self._inner.state_dict() | {"state": state})
        self._start_momentum()
        if scaler:
            self.scaler.load_state_dict(scaler)

    def _start_momentum(self) -> None:
        """Fused SGD leaves its momentum uninitialised if the scaler skips the first step. Zeros give the same steps."""
        if self._train.optimizer == "sgd":
            for parameter in self._parameters:
                if "momentum_buffer" not in self._inner.state[parameter]:
                    self._inner.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


def _like(parameter: Tensor, values: Tensor) -> Tensor:
    """Files hold tensors contiguously, but kernels round as before only in the parameter's own memory layout."""
    return torch.empty_like(parameter, requires_grad=False).copy_(values)


def _parameter_groups(network: Network, train: TrainSpec) -> list[Json]:
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            scale = network.lr_scale(name) * (train.backbone_lr_scale if name.startswith("backbone.") else 1)
            decays = parameter.dim() > 1 and not name.endswith(("pos_embed", "cls_token"))
            groups[scale, train.weight_decay if decays else 0.0].append(parameter)
    return [{"params": params, "lr_scale": scale, "weight_decay": decay} for (scale, decay), params in groups.items()]
