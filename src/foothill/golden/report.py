"""A comparison in words, and as JSON."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from foothill.catalog.tolerance import EXACT
from foothill.core import dtypes
from foothill.core.errors import counted
from foothill.golden import spelling
from foothill.golden.comparison import Census, Comparison
from foothill.golden.estimates import STEPWISE_STEPS

OPEN_BOUND = (
    f"the bound is open in the record, so {STEPWISE_STEPS} steps stand in for it; "
    "make the golden file again"
)


def _tolerance(result: Comparison) -> str:
    allowed = result.tolerance
    own = "each element's own, from the inputs"
    bounds = ["estimated from the record" if result.is_of_format_1 else own] * bool(allowed.leeway)
    if allowed.steps and allowed.holds_everywhere("steps"):
        bounds.append(counted(allowed.steps, "step"))
    if allowed.floor and allowed.holds_everywhere("floor"):
        bounds.append(f"a floor of {allowed.floor:.2g}")
    words = ", or ".join(bounds) or "exact"
    if allowed.rate < 1 and (allowed.uniform or not allowed.leeway):
        words += f"; at most {result.allowed_to_differ:,} may differ"
    return words


def headline(result: Comparison) -> str:
    title = f"{result.name} ({spelling.shape_text(result.grades.shape)} {result.dtype})"
    if not result.different:
        return f"{title}: match, every element is equal"
    verb = "differs" if result.different == 1 else "differ"
    counts = f"{result.different:,} of {counted(result.grades.size, 'element')} {verb}"
    if result.matches:
        return f"{title}: match, {counts}, within tolerance"
    reason = result.why_not_ties or "too many, if only slightly"
    if result.outside:
        reason = f"{result.outside:,} beyond tolerance"
    return f"{title}: DIFFERENT, {counts}, {reason}"


def _census(census: Census) -> str:
    words = f"{census.expected:,} expected, {census.actual:,} found"
    return words + (f"; {census.only_one:,} on one side only" if census.only_one else "")


def _details(result: Comparison) -> Iterator[tuple[str, str]]:
    if result.patterns:
        yield "where", "; ".join(result.patterns)
    yield from (("clue", clue) for clue in result.clues)
    if result.different:
        yield "tolerance", _tolerance(result)
    if result.is_of_format_1 and result.different and result.tolerance != EXACT:
        yield "note", "an earlier release wrote this golden file; a new one gives a sharper verdict"
    elif result.tolerance.leeway and 0 < result.outside == result.one_step_outside:
        yield "note", "each is 1 step off, but not near a tie: is there an extra rounding?"
    if result.has_open_bound:
        yield "warning", OPEN_BOUND
    if result.far_but_allowed:
        count = counted(result.far_but_allowed, "element")
        yield "warning", f"the floor lets {count} be off by over 1.5%; try a smaller --floor"
    extreme = "saturated" if result.dtype in dtypes.QUANTIZED else "infinite"
    for label, census in [("NaN", result.nans), (extreme, result.saturated)]:
        if census.expected or census.actual:
            yield label, _census(census)
    digits = 17 if dtypes.SIZES[result.dtype] == 8 else 10
    for rank, (position, expected, actual, steps) in enumerate(result.worst):
        distance = "" if steps is None else f" ({counted(steps, 'step')})"
        values = f"expected {expected:.{digits}g}, found {actual:.{digits}g}"
        yield "" if rank else "worst", f"{list(position)} {values}{distance}"


def lines(result: Comparison) -> list[str]:
    return [headline(result), *(f"  {label:10} {words}" for label, words in _details(result))]


def summary(results: Sequence[Comparison], left_out: Sequence[str], is_itself: bool) -> list[str]:
    """A last line, unless one tensor's own lines say it all."""
    if len(results) == 1 and not (left_out or is_itself):
        return []
    wrong = [result.name for result in results if not result.matches]
    parts = [f"matching tensors: {len(results) - len(wrong)} of {len(results)}"]
    for label, names in [("DIFFERENT", wrong), ("not compared", left_out)]:
        if names:
            parts.append(f"{label}: {spelling.some_of(names)}")
    if is_itself:
        parts.append("no results were read, since both sides are the same file")
    return ["; ".join(parts)]


def _number(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


def as_data(result: Comparison) -> dict[str, Any]:
    worst = [
        {"index": place, "expected": _number(expected), "actual": _number(actual), "steps": steps}
        for place, expected, actual, steps in result.worst
    ]
    return {
        "name": result.name,
        "dtype": result.dtype,
        "shape": result.grades.shape,
        "match": result.matches,
        "tolerance": result.tolerance.summary(),
        "per_element": bool(result.tolerance.leeway),
        "open_bound": result.has_open_bound,
        "different": result.different,
        "outside": result.outside,
        "nan": asdict(result.nans),
        "saturated": asdict(result.saturated),
        "patterns": result.patterns,
        "clues": result.clues,
        "worst": worst,
    }
