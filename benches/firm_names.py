"""Names of firms, and copies of them as people type them. The names are made up, from seeded random numbers."""

import random
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from string import ascii_lowercase

import polars as pl

CONSONANTS = [
    "n",
    "r",
    "t",
    "s",
    "l",
    "m",
    "d",
    "k",
    "b",
    "h",
    "g",
    "v",
    "p",
    "f",
    "w",
    "st",
    "br",
    "nd",
    "ch",
    "z",
    "j",
    "tr",
]
VOWELS = ["a", "e", "i", "o", "u", "ei", "au", "y", "ia", "oo"]
TRADES = [
    "Trading",
    "Holding",
    "Services",
    "Transport",
    "Bau",
    "Consult",
    "Invest",
    "Foods",
    "Marine",
    "Energy",
    "Dental",
    "Motor",
    "Textile",
    "Print",
    "Timber",
    "Software",
    "Clinic",
    "Farming",
    "Travel",
    "Security",
    "Design",
    "Logistics",
    "Metals",
    "Plastics",
    "Insurance",
    "Bakery",
    "Electric",
    "Media",
]
FORMS = ["Ltd", "GmbH", "AS", "Inc", "SA", "Oy", "BV", "LLC", "", "", ""]
MATCHED_SHARE = 0.8


def by_rank(draw: random.Random, items: list[str], flatness: int) -> Callable[[], str]:
    """Draws as Zipf's law has it: the first items are far more common than the last."""
    weights = list(accumulate(1 / (rank + flatness) for rank in range(len(items))))
    return lambda: draw.choices(items, cum_weights=weights)[0]


def mistyped(draw: random.Random, words: list[str]) -> str:
    """Up to two letters are wrong, missing or added. The legal form may be gone, and two words change places."""
    words = words[:-1] if draw.random() < 0.3 else words.copy()
    if draw.random() < 0.15:
        words[:2] = reversed(words[:2])
    text = " ".join(words).strip()
    for _ in range(draw.choice([0, 1, 1, 2])):
        place, letter = draw.randrange(len(text)), draw.choice(ascii_lowercase)
        text = text[:place] + draw.choice([letter, "", letter + text[place]]) + text[place + 1 :]
    return text.upper() if draw.random() < 0.2 else text


def make(work: Path, rows: int) -> Path:
    """Writes `firms.csv`, and `typed.csv` with the `truth` of each row: the id of its firm, if it has one."""
    folder = work / f"names-{rows}"
    if (folder / "typed.csv").exists():
        return folder
    draw = random.Random(1)
    consonant, vowel = by_rank(draw, CONSONANTS, 3), by_rank(draw, VOWELS, 1)

    def made_up() -> str:
        return ("".join(consonant() + vowel() for _ in range(draw.choice([2, 2, 3]))) + consonant()).title()

    word = by_rank(draw, list(dict.fromkeys(made_up() for _ in range(300_000))), 50)
    trade = by_rank(draw, TRADES, 4)
    seen: set[frozenset[str]] = set()

    def new_name() -> list[str]:
        while True:
            words = [word() for _ in range(draw.choice([1, 2, 2]))] + [trade() for _ in range(draw.choice([1, 1, 2]))]
            if frozenset(words) not in seen:
                seen.add(frozenset(words))
                return [*words, draw.choice(FORMS)]

    firms = [new_name() for _ in range(rows)]
    truth = [draw.randrange(rows) if draw.random() < MATCHED_SHARE else None for _ in range(rows)]
    typed = [mistyped(draw, new_name() if firm is None else firms[firm]) for firm in truth]
    folder.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"id": range(rows), "name": [" ".join(words).strip() for words in firms]}).write_csv(
        folder / "firms.csv"
    )
    pl.DataFrame({"truth": truth, "name": typed}).write_csv(folder / "typed.csv")
    return folder
