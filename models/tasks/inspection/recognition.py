"""How a dataset is recognised as one for inspection."""

from models.data.recognition import Evidence, Listing, Strength

_GOLDEN = r'(golden|reference|template)([ _]?(path|image))?"?'
_IMAGE = r'((input|image|test)([ _]?(path|image))?|sample|file)"?'
_TITLES = "".join(rf'(?=(.*[,;\t|])?[ "]*{title} *([,;\t|]|$))' for title in (_IMAGE, _GOLDEN))
_FILE = r'[^,;\t|\n]+\.(png|jpe?g|bmp|tiff?|webp)"?'


def evidence(files: Listing) -> Evidence | None:
    tables = files.ending_in(".csv", ".tsv", "train.txt", "val.txt")
    if titled := files.matching(tables, f"^{_TITLES}"):
        return Evidence(Strength.LABELS, "a table of images and their golden images", titled[0])
    if untitled := files.matching(tables, rf"\A{_FILE}[,;\t|]{_FILE}[,;\t|]"):
        return Evidence(Strength.LAYOUT, "a table of pairs of images", untitled[0])
    return None
