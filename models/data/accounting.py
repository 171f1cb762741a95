"""Accounts for every file of an upload: it was used, or a finding says that it was not."""

import posixpath
import re
from collections import defaultdict
from dataclasses import replace

from models.core.errors import DataError
from models.core.task import Task
from models.data.manifest import Sample
from models.data.names import folders_of, names_a_portion, split_in, split_of_file, stem_of, suffix_of
from models.data.scan import HEAD_BYTES, Reading, Scan, some_of

_EXTRA_NAME = re.compile(
    r"readme|licen[cs]e|copying|copyright|credits?|attribution|citation|changelog|notice|authors|requirements|"
    r"makefile|dockerfile|(?:md5|sha\d+|check)sums?|submission"
)
_EXTRA_SUFFIX = re.compile(
    r"\.(?:md|rst|pdf|docx?|pptx?|rtf|html?|bib|url|py|ipynb|sh|bat|ps1|m|r|js|css|toml|cfg|ini|log|cache|md5|sha\d+|bak)"
)
_TEXT_LABELS = re.compile(r"\.(?:txt|csv|tsv|lst|json|jsonl|ndjson|geojson|manifest|xml|ya?ml|names|data|idl|pts|gt)")
_BINARY_LABELS = re.compile(r"\.(?:xlsx?|ods|mat|parquet|arrow|tfrecords?|record|pkl|pickle|np[yz]|h5|hdf5|shp|sqlite)")
_LABEL_WORD = re.compile(r"label|annot|ground.?truth|instances|boxes|(?<![a-z])(?:gts?|anns?)(?![a-z])")
_LABEL_AFFIX = re.compile(r"^(?:gt|truth|labels?)_|[_.](?:gt|labels?|annotations?)$")
_OTHER_IMAGES = re.compile(r"\.(?:svg|psd|dng|raw|cr[23]|nef|arw|raf|orf|rw2|dcm|nii|fits|jxl|jp2|exr|hdr|tga|pcx|eps)")
_ARCHIVES = re.compile(r"\.(?:zip|tar|t?gz|bz2|xz|7z|rar)")
_FILES_PEEKED = 200
_LONGEST_CLASS_NAME = 255


def account_for_files(scan: Scan, reading: Reading, task: Task) -> None:
    """Report what the reader left out. Raises DataError where that would give a wrong model."""
    in_samples = {file.path for sample in reading.samples for file in sample.files.values()}
    unused = scan.unused(in_samples)
    extras = set(filter(_is_extra, unused))
    # VOC's ImageSets has lists for its other tasks and for each class, and CVAT lists all images as `default`.
    has_lists = any("imagesets" in folders_of(name) for name in scan.used if stem_of(name) in ("train", "trainval"))
    lists = (name for name in unused if "imagesets" in folders_of(name))
    extras |= {name for name in lists if has_lists or stem_of(name) == "default"}
    labels = _label_files(scan, [name for name in unused if name not in extras], reading.samples)
    _check_class_names(scan, reading.classes)
    _refuse_unread_labels(labels, reading, task)
    if task.versions.named_classes:
        _note_lost_classes(scan, reading, task, [name for name in unused if name not in extras and name not in labels])
    groups = defaultdict(list)
    for name in (name for name in unused if name not in scan.reported):
        suffix = suffix_of(name)
        is_extra = name in extras or (name not in labels and _TEXT_LABELS.fullmatch(suffix))
        groups[None if is_extra else suffix, name in labels].append(name)
    for (kind, are_labels), names in groups.items():
        if kind is None:
            scan.leave_out("info", "extra_files", names, "No data or labels were recognised there.")
        elif are_labels:
            scan.leave_out("warning", "unread_labels", names, f"Any labels there are lost. {_label_advice(task)}")
        elif _OTHER_IMAGES.fullmatch(kind):
            scan.leave_out("warning", "unsupported_image", names, "Save such images as JPEG or PNG.")
        elif _ARCHIVES.fullmatch(kind):
            scan.leave_out("warning", "unused_files", names, "An archive inside a dataset is not opened. Unpack it.")
        else:
            scan.leave_out("warning", "unused_files", names, f"No {task.name} sample includes them.")


def _is_extra(name: str) -> bool:
    """Whether a file is a document, a script or the like, which published datasets often come with."""
    suffix = suffix_of(name)
    is_text = not suffix or _TEXT_LABELS.fullmatch(suffix)
    is_named_so = is_text and any(map(_EXTRA_NAME.fullmatch, re.split(r"[\W_]+", stem_of(name))))
    return bool(is_named_so or _EXTRA_SUFFIX.fullmatch(suffix)) or posixpath.basename(name) == "lock.mdb"


def _label_files(scan: Scan, names: list[str], samples: list[Sample]) -> dict[str, list[Sample]]:
    """The files that look like labels, each with the samples that it is named after or that it mentions."""
    names = [name for name in names if _TEXT_LABELS.fullmatch(end := suffix_of(name)) or _BINARY_LABELS.fullmatch(end)]
    by_name = defaultdict(list)
    for sample in samples if names else ():
        for key in {stem_of(sample.key), posixpath.basename(sample.key).casefold()}:
            by_name[key].append(sample)
    found, peeked, has_labels = {}, 0, any(sample.label for sample in samples)
    for name in names:
        if namesakes := by_name.get(stem_of(name)) or by_name.get(_LABEL_AFFIX.sub("", stem_of(name))):
            # Splits often number their files alike, and a reader that reported this file knew whose it is not.
            splits = (split_in(name), "")
            own = [each for each in namesakes[:10] if not splits[0] or split_in(each.key) in splits]
            found[name] = [] if name in scan.reported else own
        elif _BINARY_LABELS.fullmatch(suffix_of(name)):
            found[name] = []
        else:
            peeked += 1
            head = scan.peek(name, 16 * HEAD_BYTES).casefold() if peeked <= _FILES_PEEKED else "0"
            words = {*re.split(r"[\"'/\\,;|<>\t\n]", head), *re.split(r"[\"'/\\,;|<>=?\s]", head)}
            # A short word may be a file's stem by chance. So may a number, which counts only for unlabelled samples.
            mentioned = [
                each
                for word in words
                for each in (by_name.get(word, ()) if len(word) > 4 else ())
                if not (each.label and word.isdecimal())
            ]
            # A list of class names has neither numbers nor file names, and labels nothing by itself.
            has_rows = suffix_of(name) not in (".yaml", ".yml") and re.search(r"(?<![a-z])\d|\.(?:jpe?g|png)\b", head)
            # An export may be empty, or know the images by other names than they have now.
            is_failed_export = suffix_of(name) in (".json", ".jsonl", ".xml", ".csv", ".tsv") and (
                not head or (not has_labels and re.search(r"\.(?:jpe?g|png)\b", head))
            )
            if (
                mentioned
                or is_failed_export
                or (has_rows and (_LABEL_WORD.search(name.lower()) or split_of_file(name)))
            ):
                found[name] = mentioned
    return found


def _refuse_unread_labels(labels: dict[str, list[Sample]], reading: Reading, task: Task) -> None:
    """Without these files nothing has a label, most samples have none, or samples would be learnt as background."""
    samples = reading.samples
    if labels and reading.format == "folders" and reading.classes and all(map(names_a_portion, reading.classes)):
        samples, labels = [replace(sample, label=None) for sample in samples], {name: [] for name in labels}
    labelled = {sample.key for sample in samples if sample.label and [] not in sample.label.values()}
    by_suffix = defaultdict(list)
    for name in labels if samples else ():
        by_suffix[suffix_of(name)].append(name)
    for names in by_suffix.values():
        meant = {sample.key: sample for name in names for sample in labels[name]}
        lost = [sample for key, sample in meant.items() if key not in labelled]
        # Files that mostly describe labelled samples, such as a camera's settings, are not the missing labels.
        if labelled and len(lost) <= len(meant) / 2:
            continue
        if any(sample.label for sample in lost):
            harm = f"{lost[0].key} would be learnt as background"
        elif not labelled or len(lost) > len(labelled):
            harm = f"{'most samples' if labelled else 'the samples'} have no label"
        else:
            continue
        message = f"What looks like labels was not read ({some_of(names)}), so {harm}. {_label_advice(task)}"
        raise DataError("unread_labels", message, names[0])


def _label_advice(task: Task) -> str:
    return (
        f"Save labels in a format of {task.name} ({', '.join(task.formats)}), with the names that the data's files "
        "have. Other files can be left out with the option `exclude`."
    )


def _note_lost_classes(scan: Scan, reading: Reading, task: Task, unused: list[str]) -> None:
    """A class is lost if all files that had its label were skipped, or all files of a folder beside class folders."""
    files_of = defaultdict(list)
    for name, label in scan.lost_labels.items():
        for lost in set(task.classes_of(label)):
            files_of[lost].append(name)
    if not files_of and not unused:
        return
    present = {name for sample in reading.samples for name in task.classes_of(sample.label)}
    folders = {posixpath.dirname(sample.key) for sample in reading.samples}
    above_classes = {posixpath.dirname(folder) for folder in folders if posixpath.basename(folder) in present}
    # One folder alone is no class, but it is one beside another that holds images in a format that can't be read.
    is_alone = reading.format == "folders" and not present and len(folders) == 1 and "" not in folders
    above_classes |= set(map(posixpath.dirname, folders)) if is_alone else set()
    for name in unused:
        folder, suffix = posixpath.dirname(name), suffix_of(name)
        is_data = name not in scan.lost_labels and not _TEXT_LABELS.fullmatch(suffix)
        if is_alone:
            is_data = bool(_OTHER_IMAGES.fullmatch(suffix)) and stem_of(folder) not in ("raw", suffix[1:])
        if is_data and folder and folder not in folders and posixpath.dirname(folder) in above_classes:
            files_of[posixpath.basename(folder)].append(name)
    for lost, names in files_of.items():
        if lost not in present and reading.samples:
            message = f"The class '{lost}' is lost, since none of its files can be used: {some_of(names)}."
            message += " Replace them, or leave them out with the option `exclude`."
            if len(present) < 2 and not scan.base:
                raise DataError("empty_class", message, names[0])
            scan.note("warning", "empty_class", names[0], message)


def _check_class_names(scan: Scan, classes: list[str]) -> None:
    for name in (name for name in classes if len(name) > _LONGEST_CLASS_NAME):
        texts = (file for file in scan.names if file in scan.used and _TEXT_LABELS.fullmatch(suffix_of(file)))
        source = next((file for file in texts if name[:40] in scan.peek(file)), None)
        message = f"{source or 'A label file'} has a class name of {len(name)} characters, '{name[:40]}...'."
        raise DataError("class_name_too_long", f"{message} The limit is {_LONGEST_CLASS_NAME}. Shorten it.", source)
