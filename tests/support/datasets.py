"""The generated dataset that each pipeline is tested on."""

import pkgutil

from models.tasks import PIPELINES

# By pipeline or else by task. Each function takes a folder, fills it with a train and a val split, and returns it.
_MAKERS = {
    "classification": "tests.support.pictures:class_folders",
    "detection": "tests.support.boxes:detection_set",
    "mal": "tests.support.shapes:shape_set",
    "segmentation": "tests.support.masks:segmentation_set",
    "text_detection": "tests.support.writing:page_set",
    "text_recognition": "tests.support.writing:word_set",
    "retrieval": "tests.support.pairs:retrieval_set",
    "re_identification": "tests.support.pairs:identity_set",
    "inspection": "tests.support.pairs:inspection_set",
    "video_classification": "tests.support.motion:video_set",
    "skeleton": "tests.support.motion:skeleton_set",
    "lidar": "tests.support.clouds:lidar_set",
}


def generated(pipeline, folder):
    return pkgutil.resolve_name(_MAKERS.get(pipeline) or _MAKERS[PIPELINES[pipeline].task.name])(folder)
