"""Prints Markdown tables, a row at a time."""

from server import OWN_BUILD


def row(*cells: object) -> None:
    """A float is a time in seconds."""
    print("|", *(f"{cell:.3f} |" if isinstance(cell, float) else f"{cell} |" for cell in cells), flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def ratio(value: float) -> str:
    return f"{value:.2f}×"


def titled(title: str, build: str) -> str:
    return title if build == OWN_BUILD else f"{title}, {build}"
