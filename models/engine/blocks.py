"""The parts of any network that can be compiled, or computed again, one by one."""

from collections import Counter
from collections.abc import Iterator

from torch import nn

_LISTS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def _learns(module: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in module.parameters())


def parts(network: nn.Module) -> Iterator[nn.Module]:
    """The largest modules below the network that are called as a whole, and have weights to train."""
    for child in filter(_learns, network.children()):
        if type(child).forward is nn.Module.forward:
            yield from parts(child)
        else:
            yield child


def blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The repeated units, such as a ResNet's residual blocks or a transformer's layers. None lies inside another."""
    for child in filter(_learns, module.children()):
        if isinstance(module, _LISTS) and _is_compound(child) and not _repeats(child):
            yield child
        else:
            yield from blocks(child)


def _is_compound(module: nn.Module) -> bool:
    return any(True for _ in module.children()) and type(module).forward is not nn.Module.forward


def _repeats(module: nn.Module) -> bool:
    lists = (each for each in module.modules() if isinstance(each, _LISTS))
    counts = (Counter(type(child) for child in each.children() if _is_compound(child)) for each in lists)
    return any(count > 1 for kinds in counts for count in kinds.values())
