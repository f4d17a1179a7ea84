"""Routes that segment for the editor: encode an image, then turn clicks or a box into a mask."""

from fastapi import APIRouter

from labelwright.review.clicks import ClickSegmenter, MaskGuesses, MaskPrompt, MaskView
from labelwright.review.context import AppContext, Context

router = APIRouter(prefix="/api")


def _new_segmenter(_: AppContext) -> ClickSegmenter:
    return ClickSegmenter()


@router.post("/masks/prepare")
def prepare_masks(view: MaskView, context: Context) -> MaskView:
    """Encode what is in view, so that the first click is quick. It gives the window encoded."""
    with context.opened() as workspace:
        return context.shared(_new_segmenter).prepare(workspace, view)


@router.post("/masks")
def guess_masks(prompt: MaskPrompt, context: Context) -> MaskGuesses:
    """The masks that clicks or a box may mean."""
    with context.opened() as workspace:
        return context.shared(_new_segmenter).guess(workspace, prompt)
