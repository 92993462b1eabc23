"""What an import assumed, mended or dropped."""

from collections import Counter
from collections.abc import Iterable


def some(names: Iterable[str], most: int = 4) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


class Notes:
    """A remark that holds for forty files is made once, with the places that it is about."""

    def __init__(self) -> None:
        self.remarks: dict[str, Counter[str]] = {}

    def add(self, remark: str, place: str, count: int = 1) -> None:
        """A `{}` in the remark stands for the sum of its counts."""
        if count:
            self.remarks.setdefault(remark, Counter())[place] += int(count)

    def lines(self) -> list[str]:
        return [
            f"{remark.replace('{}', f'{places.total():,}')}: {some(places)}"
            for remark, places in self.remarks.items()
        ]
