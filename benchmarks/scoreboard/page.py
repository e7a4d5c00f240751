"""Putting a section into the benchmark page, which keeps the others as they are."""

import re


def _parts(page):
    opening, *parts = re.split(r"^## (.*)\n", page, flags=re.MULTILINE)
    return opening, dict(zip(parts[::2], parts[1::2], strict=True))


def sections_of(page):
    return _parts(page)[1]


def rows_with(page, title, line, names):
    """That section's rows, with `line` among them. `names` lists all first cells, in order."""
    lines = [*sections_of(page).get(title, "").splitlines(), line]
    rows = {own.split("|")[1].strip(): own for own in lines if own.startswith("|")}
    return [rows[name] for name in names if name in rows]


def with_section(page, title, lines, titles):
    """`titles` lists all sections, in their order."""
    opening, bodies = _parts(page)
    bodies[title] = "\n".join(lines)
    sections = [f"## {own}\n\n{bodies[own].strip()}\n" for own in titles if own in bodies]
    return "\n".join([opening.strip() + "\n", *sections])
