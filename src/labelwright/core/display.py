"""What lets a result or a dataset show itself in a notebook."""

from pkgutil import resolve_name


class Displayable:
    """A base for what shows itself in a notebook, by the methods that IPython looks for."""

    __slots__ = ()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        # By name, as it lies above every verb, and only a notebook needs it.
        return dict(resolve_name("labelwright.cli.notebook:displayed")(self))

    def _repr_html_(self) -> str:
        return self._repr_mimebundle_()["text/html"]
