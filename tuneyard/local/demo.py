"""`tuneyard demo`: generated pictures through the real HTTP API, to an ONNX file that then runs here."""

import json
import math
import random
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from PIL import Image, ImageDraw

from tuneyard.cli.display import byte_bar, metrics_line, note, plain, print_table
from tuneyard.cli.follow import fetch, follow_chain, follow_check, note_failures
from tuneyard.client import Client
from tuneyard.local.runtime import embedded, load_settings
from tuneyard.records import Job

_METALS = {"bolt": (190, 110, 70), "nut": (150, 170, 205), "washer": (215, 190, 90)}
_PICTURES_A_CLASS = 30
_SIDE = 128


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", file_okay=False)] = Path("demo-output"),
) -> None:
    """Try Tuneyard on generated pictures. Nothing is kept but the downloaded files."""
    with TemporaryDirectory(prefix="tuneyard-demo-") as scratch:
        pictures = Path(scratch, "hardware")
        for part in _METALS:
            (pictures / part).mkdir(parents=True)
            for index in range(_PICTURES_A_CLASS):
                _draw(part, index).save(pictures / part / f"{index}.png")
        temporary = {"home": Path(scratch, "home"), "database_url": None, "broker_url": None, "blob_url": None}
        with embedded(worker=True, settings=load_settings().model_copy(update=temporary), api_key="") as client:
            note(f"Drew {len(_METALS) * _PICTURES_A_CLASS} pictures, and started a service at {client.url}.")
            with byte_bar("upload") as on_progress:
                dataset = client.upload_dataset(pictures, on_progress=on_progress)
            follow_check(client, dataset)
            steps = _train(client, dataset.id, "auto")
            if steps[0].error and steps[0].error.code == "weights_unavailable":
                note(
                    f"{steps[0].error.message}\nThe demo goes on with the tiny preset, which needs no download.",
                    "warning",
                )
                steps = _train(client, dataset.id, "tiny")
            if steps[-1].status != "succeeded":
                note_failures(steps, point_to_log=False)
                note(client.logs(next(step.id for step in steps if step.status != "succeeded")))
                raise typer.Exit(1)
            files = fetch(client, steps[-1].id, output)
    note(f"The ONNX file matches the trained model, and scores {metrics_line(steps[-1])}. On new pictures:")
    _predict(output / "model.onnx")
    print("", *map(plain, files), sep="\n")


def _train(client: Client, dataset_id: str, preset: str) -> list[Job]:
    job = client.submit("train", dataset_id=dataset_id, spec={"preset": preset}, then=[{"action": "export"}])
    return follow_chain(client, job.id, resumable=False)


def _draw(part: str, seed: int) -> Image.Image:
    rng = random.Random(f"{part} {seed}")
    background = tuple(rng.randint(30, 70) for _ in range(3))
    metal = tuple(channel + rng.randint(-20, 20) for channel in _METALS[part])
    image = Image.new("RGB", (_SIDE, _SIDE), background)
    pen = ImageDraw.Draw(image)
    x, y, radius, turn = rng.uniform(54, 74), rng.uniform(54, 74), rng.uniform(30, 48), rng.uniform(0, math.tau)
    if part == "bolt":
        dx, dy = radius * math.cos(turn), radius * math.sin(turn)
        pen.line((x - dx, y - dy, x + dx, y + dy), metal, width=round(radius / 2))
        pen.regular_polygon((x + dx * 0.7, y + dy * 0.7, radius / 2), 6, math.degrees(-turn), fill=metal)
    else:
        pen.regular_polygon((x, y, radius), 6 if part == "nut" else 48, math.degrees(turn), fill=metal)
        pen.circle((x, y), radius * 0.45, fill=background)
    return image


def _predict(model: Path) -> None:
    """Use the file as a device would: with onnxruntime, and only what its metadata says."""
    import numpy as np
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    classes = json.loads(session.get_modelmeta().custom_metadata_map["tuneyard"])["classes"]
    height, width = session.get_inputs()[0].shape[2:]
    unseen = [_draw(part, _PICTURES_A_CLASS).resize((width, height), Image.Resampling.BILINEAR) for part in _METALS]
    (probs,) = session.run(["probs"], {"images": np.array(unseen, dtype=np.float32).transpose(0, 3, 1, 2)})
    rows = [(part, classes[row.argmax()], f"{row.max():.2f}") for part, row in zip(_METALS, probs, strict=True)]
    print_table(("DRAWN", "PREDICTED", "PROBABILITY"), rows)
