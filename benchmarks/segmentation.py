"""Times segformer from upload to ONNX and scores the file, optionally beside a segmentation-models-pytorch U-Net.

python -m benchmarks.segmentation FOLDER [--spec JSON] [--options JSON] [--peer]

FOLDER holds images and masks, such as CamVid from github.com/alexgkendall/SegNet-Tutorial.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import FAST, embedded_service, train_and_export
from benchmarks.peers import judged, print_race, print_result, race_parser


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("--options", type=json.loads, help="the dataset's options, as JSON")
    arguments = parser.parse_args()
    folder, options, spec, peer = arguments.folder, arguments.options, FAST | arguments.spec, None
    with TemporaryDirectory() as scratch:
        with embedded_service() as client:
            result = train_and_export(client, folder, "segmentation", scratch, spec=spec, options=options)
        print_result(result)
        if arguments.peer:
            # Only the race needs the peer's library.
            from benchmarks.unet import unet
            from models.data.dataset import Dataset
            from tests.support.jobs import Yard

            dataset = Dataset(Yard(Path(scratch, "peer"), folder, "segmentation", options).dataset)
            peer = unet(dataset, arguments.peer_seconds)
            print_race(result, peer)
    judged(result, peer, arguments, as_documented=not options).conclude()


if __name__ == "__main__":
    main()
