"""Turns the text in declarations into Markdown."""

import re

from foothill.composite import limits
from foothill.core.errors import listing
from foothill.core.products import PRODUCTS


def prose(text):
    """On one line, with what Markdown would take for emphasis escaped."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"\*|(?<!\w)_", r"\\\g<0>", part) for part in parts[::2]]
    return "`".join(parts)


def limit_sentence(limit):
    """A limit, with its products and its source where they are not the usual ones."""
    source = "" if limit.source == limits.DOCUMENTS else f" ({limit.source})"
    if limit.products == limits.PRODUCTS:
        return limit.text + source
    bound, exempt = (
        [f"`{name}`" for name in PRODUCTS if (name in limit.products) == binds]
        for binds in (True, False)
    )
    if len(bound) < len(exempt):
        return f"on {listing(bound, 'and')}: {limit.text}{source}"
    exception = f" but {listing(exempt, 'and')}" if exempt else ""
    return f"on every product{exception}: {limit.text}{source}"
