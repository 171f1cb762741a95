"""KITTI's calibration files, which relate its labels' camera coordinates to the lidar's."""

import re
from dataclasses import dataclass

import numpy as np

from models.data.tables import number_cells, typed_lines
from models.data.values import numbers

_VIEW_MARGIN = 0.02
_LINE = re.compile(r'\s*"?(\w+)\s*[:=]?"?(.*)')


@dataclass(frozen=True)
class Calibration:
    to_camera: np.ndarray
    """4 by 4, from the lidar to the rectified camera."""
    projection: np.ndarray | None
    """3 by 4, from there to the left colour image."""

    @classmethod
    def parse(cls, text: str) -> "Calibration":
        lines = filter(None, map(_LINE.match, typed_lines(text)))
        found = {line[1].lower(): np.array(numbers(number_cells(line[2], 9))) for line in lines}

        def matrix(columns: int, *names: str) -> np.ndarray | None:
            values = next((found[name.lower()] for name in names if name.lower() in found), None)
            if values is not None and len(values) != 3 * columns:
                raise ValueError(f"{names[0]} needs {3 * columns} numbers")
            return None if values is None else values.reshape(3, columns)

        moving, rectifying = matrix(4, "Tr_velo_to_cam", "Tr_velo_cam"), matrix(3, "R0_rect", "R_rect")
        if moving is None or rectifying is None:
            raise ValueError("it needs the lines Tr_velo_to_cam and R0_rect")
        to_camera = np.vstack([rectifying @ moving, [0, 0, 0, 1]])
        if abs(np.linalg.det(to_camera)) < 1e-6:
            raise ValueError("Tr_velo_to_cam or R0_rect is no rotation")
        return cls(to_camera, matrix(4, "P2"))

    def lidar_box(self, box: list[float]) -> list[float]:
        """From KITTI's box: the centre of its bottom face, and a rotation about the camera's y, which points down."""
        x, y, z, length, width, height, turn = box
        back = np.linalg.inv(self.to_camera)
        centre, heading = back @ [x, y - height / 2, z, 1], back @ [np.cos(turn), 0, -np.sin(turn), 0]
        return [*centre[:3].tolist(), length, width, height, float(np.arctan2(heading[1], heading[0]))]

    def view(self) -> list[float] | None:
        """The camera's heading, and the angle to each side that it sees. Its axis is taken to be near the middle."""
        if self.projection is None or self.projection[0, 0] <= 0:
            return None
        axis, reach = np.linalg.inv(self.to_camera)[:, 2], self.projection[0, 2] / self.projection[0, 0]
        return [float(np.arctan2(axis[1], axis[0])), float(np.arctan(reach)) + _VIEW_MARGIN]
