"""Errors that are the user's to fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class UserError(Exception):
    """A mistake in the input. Its message names the cause and the fix; the exit status is 2."""


def unknown(kind: str, name: object, known: Iterable[str], where: str = "") -> UserError:
    """The error for a name that is not among `known`, with the nearest one as a suggestion."""
    known = sorted(known)
    last_part = {choice.rpartition(".")[2].lower(): choice for choice in known}
    close = get_close_matches(str(name).rpartition(".")[2].lower(), last_part, n=1)
    if close:
        hint = f"Did you mean '{last_part[close[0]]}'?"
    else:
        hint = f"Choose from: {', '.join(known)}." if known else "There are none."
    return UserError(f"Unknown {kind} '{name}'{f' in {where}' if where else ''}. {hint}")


def check_known(kind: str, names: Iterable[object], known: Iterable[str], where: str = "") -> None:
    known = list(known)
    for name in names:
        if name not in known:
            raise unknown(kind, name, known, where)


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    require(
        all(find_spec(module) for module in modules),
        f"{purpose} needs the {extra} extra: pip install 'neural-reduced-dynamics[{extra}]'.",
    )
