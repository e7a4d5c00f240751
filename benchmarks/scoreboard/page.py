"""Putting a section into the benchmark page, which keeps the others as they are."""

import re


def with_section(page, title, lines, titles):
    """`titles` lists all sections, in their order."""
    opening, *parts = re.split(r"^## (.*)\n", page, flags=re.MULTILINE)
    bodies = dict(zip(parts[::2], parts[1::2], strict=True)) | {title: "\n".join(lines)}
    sections = [f"## {own}\n\n{bodies[own].strip()}\n" for own in titles if own in bodies]
    return "\n".join([opening.strip() + "\n", *sections])
