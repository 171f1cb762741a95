"""A file that takes a camera's frames: uint8 [batch, height, width, 3] of any size, which the graph resizes.

The steps are put before a finished graph, so tracing and reduced precisions never see them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from onnx import NodeProto, TensorProto, helper

from models.core.contract import Json
from models.core.errors import JobError
from models.core.export_limits import NO_FRAMES_WITH_TILES
from models.core.tensors import Tensors
from models.data.dataset import Arrays
from models.export import opencv
from models.export.graph import Graph, rewired


@dataclass(frozen=True)
class Frames:
    channels: str
    """RGB or BGR."""
    pad: bool
    sizes: dict[str, tuple[int, int]]
    """The height and width that the network takes at each input."""
    stacked: int
    """How many images lie above each other in an input, such as those of one part under several lights."""

    @classmethod
    def of(cls, channels: str, preprocess: Json, example: Tensors) -> "Frames":
        if preprocess.get("tile"):  # A model that chose tiles by itself is not refused at submission.
            raise JobError("export_failed", NO_FRAMES_WITH_TILES)
        sizes = {name: (images.shape[2], images.shape[3]) for name, images in example.items()}
        stacked = max(height for height, _ in sizes.values()) // preprocess["height"]
        return cls(channels.upper(), preprocess["resize"] == "pad", sizes, stacked)

    @property
    def preprocess(self) -> Json:
        """What changes in the metadata's `preprocess`."""
        return {"resized_in_graph": True, "antialias": False, "channels": self.channels}

    @property
    def meaning(self) -> str:
        """Of each input, for the metadata."""
        text = f"{self.channels} frames of any size, as [batch, height, width, 3]. The graph resizes them."
        if self.pad:
            text += " It first adds black at the right or the bottom, and the outputs span that padded frame."
        if self.stacked > 1:
            text += f" Each holds {self.stacked} images of one size, from top to bottom in the order of preprocess."
        return text

    def resized(self, inputs: Tensors) -> Tensors:
        """What the graph should make of RGB images [N,3,H,W], worked out by OpenCV."""
        result = {}
        for name, images in inputs.items():
            (height, width), (rows, columns) = self.sizes[name], images.shape[2:]
            below = max(0, (2 * columns * height + width) // (2 * width) - rows) if self.pad else 0
            right = max(0, (2 * rows * width + height) // (2 * height) - columns) if self.pad else 0
            padded = np.pad(images.permute(0, 2, 3, 1), [(0, 0), (0, below), (0, right), (0, 0)])
            result[name] = torch.tensor(np.stack([opencv.stretch(image, height, width) for image in padded]))
        return result

    def prepended(self, graph: Graph) -> Graph:
        nodes, constants, inputs = [], dict(graph.constants), []
        for name in self.sizes:
            # The two sides of a pair need not have one size.
            axes = [f"{name}_{axis}" if len(self.sizes) > 1 else axis for axis in ("height", "width")]
            inputs.append(helper.make_tensor_value_info(name, TensorProto.UINT8, ["batch", *axes, 3]))
            nodes += self._resizing(name, constants)
        ready = {name: f"{name}/resized" for name in self.sizes}
        nodes += [rewired(node, [ready.get(name, name) for name in node.input]) for node in graph.nodes]
        return replace(graph, nodes=nodes, constants=constants, inputs=inputs)

    def _resizing(self, name: str, constants: Arrays) -> list[NodeProto]:
        """The nodes from an input to NAME/resized. Their integers are added to `constants`."""
        nodes: list[NodeProto] = []

        def add(operator: str, *inputs: str | list[int], **settings: Any) -> str:
            output = f"{name}/{len(nodes)}"
            names = [each if isinstance(each, str) else f"{output}/{at}" for at, each in enumerate(inputs)]
            pairs = zip(names, inputs, strict=True)
            constants.update({key: np.array(each, np.int64) for key, each in pairs if isinstance(each, list)})
            nodes.append(helper.make_node(operator, names, [output], **settings))
            return output

        # TensorRT can do nothing with uint8 but cast it, and OpenVINO resizes only the last two axes.
        images = add("Transpose", add("Cast", name, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        (height, width), shape = self.sizes[name], add("Shape", images)
        if self.pad:
            # Each side grows to what the other side and the network's aspect ratio ask for, rounded to whole pixels.
            doubled = add("Mul", add("Gather", shape, [3, 2]), [2 * height, 2 * width])
            wanted = add("Div", add("Add", doubled, [width, height]), [2 * width, 2 * height])
            lacking = add("Max", add("Sub", wanted, add("Gather", shape, [2, 3])), [0, 0])
            images = add("Pad", images, add("Concat", [0] * 6, lacking, axis=0))
        sizes = add("Concat", add("Gather", shape, [0]), [3, height, width], axis=0)
        images = add("Resize", images, "", "", sizes, mode="linear", coordinate_transformation_mode="half_pixel")
        if self.channels == "BGR":
            add("Gather", images, [2, 1, 0], axis=1)
        nodes[-1].output[0] = f"{name}/resized"
        return nodes
