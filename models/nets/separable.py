"""Blocks for small devices. Their batch norms fold into the convolutions, and ReLU's outputs quantise well."""

from torch import nn
from torchvision.ops import Conv2dNormActivation


def pointwise(inputs: int, outputs: int) -> nn.Sequential:
    return Conv2dNormActivation(inputs, outputs, 1)


def separable(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """A depthwise convolution and then a pointwise one (Howard et al. 2017), at a fraction of a full one's cost."""
    depthwise = Conv2dNormActivation(inputs, inputs, kernel, stride, groups=inputs, activation_layer=None)
    return nn.Sequential(*depthwise, *pointwise(inputs, outputs))
