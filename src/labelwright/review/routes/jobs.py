"""Routes that show and cancel jobs, and switch background learning."""

from fastapi import APIRouter
from pydantic import BaseModel

from labelwright.review.context import Context
from labelwright.review.jobs import JobStatus
from labelwright.review.learning import LearningState, revision

router = APIRouter(prefix="/api")


class Activity(BaseModel):
    """What the server is doing."""

    jobs: list[JobStatus]
    learning: LearningState
    revision: str
    """It changes whenever the project does."""


class LearningSwitch(BaseModel):
    """Whether to learn from answers in the background."""

    on: bool


@router.get("/activity")
def activity(context: Context) -> Activity:
    """The jobs, and the state of background learning."""
    return Activity(
        jobs=context.jobs.all(), learning=context.learner.state, revision=revision(context.root)
    )


@router.post("/jobs/{job}/cancel")
def cancel_job(job: int, context: Context) -> Activity:
    """Stop a job. What it has finished is kept."""
    context.jobs.cancel(job)
    return activity(context)


@router.put("/learning")
def switch_learning(switch: LearningSwitch, context: Context) -> Activity:
    """Turn background learning on or off, until the server stops."""
    context.learner.switch(switch.on)
    return activity(context)
