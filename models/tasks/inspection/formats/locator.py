"""Finds the images that a row of a table means, and the lights that they were taken under."""

from collections import Counter, defaultdict
from pathlib import PurePosixPath

from models.data.pairing import FileIndex
from models.data.scan import Scan
from models.tasks.inspection.formats.table import Row

_ROWS_SAMPLED = 1000


class Locator:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._images = FileIndex(scan)

    def find(self, row: Row, side: str, light: str) -> tuple[str, list[str]]:
        """The path that a row gives for its "image" or "golden" side, and the dataset's images that fit it best."""
        written = PurePosixPath(getattr(row, side).replace("\\", "/"))
        if row.part is not None:
            written /= f"{row.part}_{light}" if light else row.part
        names = self._images.find(written.as_posix(), row.table, row.split) if written.name else []
        # An image and its golden image often have the same name, so the folder must match too.
        folder = written.parent.name.casefold()
        names = [name for name in names if not folder or PurePosixPath(name).parent.name.casefold() in (folder, "")]
        # board7/R1.jpg also fits golden/board7/R1.jpg, so the shortest paths win.
        depth = min((name.count("/") for name in names), default=0)
        return written.as_posix(), [name for name in names if name.count("/") == depth]

    def lights(self, rows: list[Row]) -> list[str]:
        """The lights' names, sorted: the endings, as in C1_White.jpg, that most rows' images have. It may be empty."""
        parts = {row.part.casefold() for row in rows if row.part}
        endings: dict[str, dict[str, str]] = defaultdict(dict)
        for name in self._scan.image_names:
            words = PurePosixPath(name).stem.split("_")
            # C1_2_White belongs to the object C1_2 if there is one, and not to C1.
            for cut in range(len(words), 0, -1):
                if (part := "_".join(words[:cut]).casefold()) in parts:
                    light = "_".join(words[cut:])
                    endings[part].setdefault(light.casefold(), light)
                    break
        rows = [row for row in rows if row.part]
        counts: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        for row in rows[:: len(rows) // _ROWS_SAMPLED + 1]:
            for folded, light in endings[(row.part or "").casefold()].items():
                if any(self.find(row, side, light)[1] for side in ("image", "golden")):
                    counts[spellings.setdefault(folded, light)] += 1
        most = max(counts.values(), default=0)
        usual = [light for light, count in counts.items() if 2 * count > most]
        usual = [""] if counts[""] == most else [light for light in usual if light]
        if others := sorted(set(counts) - {*usual, ""}):
            message = f"Images that end in _{others[0]} are not used. To choose the lights, set the option `lights`."
            self._scan.note("warning", "unused_light", None, message)
        return sorted(filter(None, usual), key=str.casefold)
