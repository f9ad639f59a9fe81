"""SQL text in which the parts that could be simpler are marked, as «part¦simpler», and the search that uses the marks."""

import re


def marked(part, simpler=""):
    return f"«{part}¦{plain(simpler)}»" if part else ""


def plain(text):
    return re.sub("«|¦[^»]*»", "", text)


def marks(text):
    """Each mark with its simpler text, the longest first."""
    starts, found = [], {}
    for sign in re.finditer("«|¦([^»]*)»", text):
        if sign[0] == "«":
            starts.append(sign.start())
        else:
            found[text[starts.pop() : sign.end()]] = sign[1]
    return sorted(found.items(), key=lambda mark: -len(mark[0]))


def shrunk(text, still_fails, tries=150):
    """A part changes everywhere at once, so that a group's key stays the same in all clauses."""
    tried = set()
    while True:
        for change in (change for change in changes(text) if change not in tried):
            if len(tried) == tries:
                return text
            tried.add(change)
            if still_fails(shorter := text.replace(*change)):
                text = shorter
                break
        else:
            return text


def changes(text):
    for mark, simpler in marks(text):
        yield mark, simpler
        # Expressions of one type have the same simpler text, so one of them may stand for another around it.
        yield from ((mark, inner) for inner, own in marks(mark)[1:] if simpler and own == simpler)
