"""The settings that say where models run."""

from typing import Annotated, Literal

from pydantic import Field

from labelwright.core.sections import AnyCase, Section

Device = Annotated[str, AnyCase, Field(pattern=r"^(auto|cpu|mps|cuda|cuda:\d+( *, *cuda:\d+)*)$")]
Executor = Annotated[Literal["local", "ray"], AnyCase]


class RaySettings(Section):
    """The `ray` section of the settings: the cluster, and what each worker reserves."""

    address: str = "auto"
    """`auto` is the cluster in RAY_ADDRESS, or else the one that this machine is a node of."""
    cpus: int = Field(default=1, ge=1)
    """The cores that a worker reserves."""
    gpus: float = Field(default=1, gt=0, le=1)
    """The share of a GPU that a worker reserves, on a cluster that has GPUs."""
    workers: int | None = Field(default=None, ge=1)
    """How many to ask for. By default, as many as the cluster has room for."""
    patience: float = Field(default=300, gt=0)
    """The seconds to wait while no worker is running."""
