"""OpenCV's ordinary resize, which is what most devices use. Unlike Pillow's, it doesn't antialias."""

import numpy as np
from PIL import Image


def stretch(image: Image.Image | np.ndarray, height: int, width: int) -> np.ndarray:
    import cv2  # Most jobs never need it.

    return cv2.resize(np.asarray(image), (width, height), interpolation=cv2.INTER_LINEAR).transpose(2, 0, 1)
