import numpy as np

from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane
from models.data.views import ImageDataset


class CountDataset(ImageDataset):
    def label(self, pane: Pane) -> Parts:
        return {"count": np.array(pane.sample.label["count"], np.float32)}
