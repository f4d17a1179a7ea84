from pathlib import Path

import pytest

from labelwright import training
from labelwright.sources.checkpoint import locate
from labelwright.training.settings import DETAIL_BACKBONE, SEMANTIC_BACKBONE
from tests.training.scenes import SETTINGS, draw_scenes, one_class_an_image


@pytest.fixture(scope="session")
def backbone_folders() -> tuple[Path, Path]:
    return locate(SEMANTIC_BACKBONE).folder, locate(DETAIL_BACKBONE).folder


@pytest.fixture(scope="session")
def backbone(backbone_folders):
    return training.Backbone.from_folders(backbone_folders[1])


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return draw_scenes(tmp_path_factory.mktemp("scenes"), count=24, seed=0)


@pytest.fixture(scope="session")
def unseen_scenes(tmp_path_factory):
    return draw_scenes(tmp_path_factory.mktemp("unseen"), count=8, seed=1)


@pytest.fixture(scope="session")
def student(scenes, backbone):
    """Trained on images that were each labelled for one of the two classes."""
    return training.train_student(one_class_an_image(scenes), SETTINGS, backbone=backbone)


@pytest.fixture(scope="session")
def student_folder(student, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("student")
    student.trained_on = "drawn shapes"
    student.save(folder)
    return folder
