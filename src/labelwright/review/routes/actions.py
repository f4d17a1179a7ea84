"""Routes that do one thing to many items, and undo it."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from labelwright.browse import actions
from labelwright.browse.actions import ActionResult, Order
from labelwright.browse.browser import Browser
from labelwright.browse.corrections import Target
from labelwright.browse.messages import Query
from labelwright.core.errors import LabelwrightError
from labelwright.review.context import Context
from labelwright.review.messages import RequestId, Reviewer
from labelwright.review.routes.browse import SharedBrowser
from labelwright.review.routes.review import Service
from labelwright.store.actions import ActionKind
from labelwright.store.answers import PAGE
from labelwright.store.workspace import Workspace

router = APIRouter(prefix="/api/actions")
_MOST_LISTED = 30


class ResultsChanged(LabelwrightError):
    """The error for an action whose query matches something else than its preview did."""

    http_status = 409


class ActionRequest(BaseModel):
    """An action on some targets, or on everything that a query matches."""

    request: RequestId
    reviewer: Reviewer
    kind: ActionKind
    value: str | None = None
    """The class of `rename`, or the split of `split`, where None takes an earlier choice away."""
    targets: list[Target] = []
    """What to act on; or, with a `query`, what to leave out of its results."""
    query: Query | None = None
    order: str | None = None
    """The order in which the query's results were shown. Later arrivals are left out."""
    version: int | None = Field(None, ge=0, le=2**62)
    """The version of the answers that the person saw. By default, the present one."""
    keep_repeats: bool = False
    """Whether a rejection confirms the boxes that repeat the rejected one, so that one stays."""
    expect: str | None = None
    """The `digest` of the preview that the person agreed to."""


class ActionPreview(BaseModel):
    """What an action would do, and a fingerprint of its targets."""

    result: ActionResult
    digest: str


class UndoRequest(BaseModel):
    """A request to take back one of the reviewer's own actions."""

    reviewer: Reviewer
    request: RequestId


class PastAction(BaseModel):
    """An entry in the history of bulk actions."""

    request: str
    reviewer: str
    summary: str
    created: datetime
    undone: bool
    is_own: bool


@router.post("/preview")
def preview_action(asked: ActionRequest, context: Context, browser: SharedBrowser) -> ActionPreview:
    """What an action would do. Nothing is stored."""
    targets = _targets(asked, browser)
    with context.opened() as workspace:
        result = actions.act(workspace, _order(asked, workspace), targets, dry_run=True)
    return ActionPreview(result=result, digest=actions.digest(targets, asked.kind))


@router.post("")
def do_action(
    asked: ActionRequest, context: Context, browser: SharedBrowser, service: Service
) -> ActionResult:
    """Carry out an action. A repeated request counts once."""
    targets = _targets(asked, browser)
    with service.recording, context.opened() as workspace:
        is_new = workspace.actions.get(asked.request) is None
        if is_new and asked.expect and asked.expect != actions.digest(targets, asked.kind):
            raise ResultsChanged("The results have changed since they were counted. Try again.")
        return actions.act(workspace, _order(asked, workspace), targets)


@router.post("/undo")
def undo_action(asked: UndoRequest, context: Context, service: Service) -> ActionResult:
    """Take an action back as a whole."""
    with service.recording, context.opened() as workspace:
        return actions.undo(workspace, asked.reviewer, asked.request)


@router.get("")
def past_actions(context: Context, reviewer: str = "") -> list[PastAction]:
    """The latest actions, newest first. Those of `reviewer` are marked as their own."""
    with context.opened() as workspace:
        return [
            PastAction(
                request=one.action.request,
                reviewer=one.action.reviewer,
                summary=actions.described(workspace, one.action).summary,
                created=datetime.fromisoformat(f"{one.created}Z"),
                undone=one.undone,
                is_own=one.action.is_by(reviewer),
            )
            for one in workspace.actions.latest(_MOST_LISTED)
        ]


def _order(asked: ActionRequest, workspace: Workspace) -> Order:
    version = workspace.answers.version() if asked.version is None else asked.version
    own = asked.value, asked.keep_repeats, asked.request
    return Order(asked.kind, asked.reviewer, PAGE, version, *own)


def _targets(asked: ActionRequest, browser: Browser) -> list[Target]:
    if asked.query is None:
        return asked.targets
    found = actions.targets_of(browser.select(asked.query, order=asked.order))
    if asked.query.view != "crops":
        omitted = {one.track or one.item for one in asked.targets}
        return [one for one in found if (one.track or one.item) not in omitted]
    boxes = {box for one in asked.targets for box in one.boxes}
    return [
        one.model_copy(update={"boxes": left})
        for one in found
        if (left := [box for box in one.boxes if box not in boxes]) or not one.boxes
    ]
