"""Train a student for pages with settings that no option reaches, so that it takes seconds."""

from labelwright.core.progress import silent
from labelwright.detection.labels.current import Scope
from labelwright.detection.training.pages import PageModel
from labelwright.detection.training.trainer import BoxTrainer


def train_pages(workspace, settings, options):
    model = PageModel(workspace, options, silent)
    model.settings = settings
    return BoxTrainer(workspace, model, options, silent).train(Scope())
