"""The script that an engineer would write without Tuneyard: Lightning fine-tunes a timm ResNet-18 and exports it.

python -m benchmarks.stock_classifier FOLDER MODEL.onnx, where FOLDER has train/<class>/ and val/<class>/.
"""

import sys
import time
from pathlib import Path

import lightning
import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

SIDE, EPOCHS, BATCH, LR = 128, 5, 32, 1e-3
_TO_TENSOR = [
    v2.ToImage(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
]


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log("top1", (self(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self) -> dict:
        optimiser = torch.optim.AdamW(self.parameters(), LR)
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimiser, LR, int(self.trainer.estimated_stepping_batches))
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}


def training_images(folder: Path) -> ImageFolder:
    augment = [v2.RandomResizedCrop(SIDE, scale=(0.5, 1)), v2.RandomHorizontalFlip()]
    return ImageFolder(folder / "train", v2.Compose([*augment, *_TO_TENSOR]))


class _Timer(lightning.Callback):
    def on_train_start(self, *_: object) -> None:
        self.started = time.perf_counter()

    def on_train_end(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self.started


def speed(folder: str, epochs: int) -> float:
    """Images a second of the training loop alone."""
    train, timer = training_images(Path(folder)), _Timer()
    quiet = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": False,
    }
    trainer = lightning.Trainer(max_epochs=epochs, callbacks=[timer], limit_val_batches=0, **quiet)
    trainer.fit(Classifier(len(train.classes)), DataLoader(train, BATCH, shuffle=True))
    return epochs * len(train) / timer.seconds


def main(folder: Path, output: Path) -> None:
    lightning.seed_everything(0, verbose=False)
    train = training_images(folder)
    val = ImageFolder(folder / "val", v2.Compose([v2.Resize((SIDE, SIDE)), *_TO_TENSOR]))
    model = Classifier(len(train.classes))
    trainer = lightning.Trainer(
        max_epochs=EPOCHS,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        default_root_dir=output.parent,
    )
    trainer.fit(model, DataLoader(train, BATCH, shuffle=True), DataLoader(val, BATCH))
    model.eval().to_onnx(output, torch.zeros(2, 3, SIDE, SIDE), dynamic_shapes=({0: "batch"},), verbose=False)
    print(float(trainer.callback_metrics["top1"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
