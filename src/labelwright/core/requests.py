"""What each verb is asked to do."""

from collections.abc import Iterable, Mapping

Names = str | Iterable[str]


ClassMap = str | Iterable[str] | Mapping[str, str]
