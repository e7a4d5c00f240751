"""The scoreboard's first section, drawn from the tables of its others."""

import re

from ..measures import header, row
from .page import sections_of

TITLE = "Summary"
_RATIO = re.compile(r"^\| \S+ \| (\w+) \| \S+ s \| \**([\d.]+)× (?!our )", re.MULTILINE)


def lines(page):
    sections = {title: own for title, own in sections_of(page).items() if title != TITLE}
    machines = {found for own in sections.values() for found in re.findall(r"^On .*", own, re.M)}
    yield (
        " ".join(machines) if len(machines) == 1 else "**The sections are from several machines.**"
    )
    yield "The fastest peer's time over ours, from each family's worst case to its best:\n"
    yield header("Family", "Fit", "Predict", "Losses", "Missed targets")
    for title, body in sections.items():
        found = [(phase.startswith("fit"), float(ratio)) for phase, ratio in _RATIO.findall(body)]
        spans = (_span([r for is_fit, r in found if is_fit == own]) for own in (True, False))
        rows = body.splitlines()
        counts = (sum(mark in own for own in rows) for mark in (", a loss**", ", missed**"))
        link = f"[{title}](#{title.lower().replace(' ', '-')})"
        yield row(link, *spans, *(f"**{count}**" if count else "" for count in counts))


def _span(ratios):
    return " to ".join(f"{own:g}×" for own in sorted({min(ratios), max(ratios)})) if ratios else ""
