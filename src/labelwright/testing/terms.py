"""How a contract reports a breach. Unlike `assert`, these also work under `python -O`."""


def require(kept: object, breach: str) -> None:
    """Raise AssertionError with the message `breach`, unless `kept` is true."""
    if not kept:
        raise AssertionError(breach)


def require_same(what: str, found: object, expected: object) -> None:
    """Raise AssertionError, naming `what`, unless the two values are equal."""
    require(found == expected, f"{what}: expected {expected!r}, found {found!r}.")
