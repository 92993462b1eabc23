"""Seeds that follow from names, so that no result depends on the order in which it was made."""

from .files import digest


def derive_seed(*parts: int | str) -> int:
    """A 63-bit seed that shares nothing with the seed of any other parts."""
    return int(digest(parts), 16) >> 1
