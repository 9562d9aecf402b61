"""foothill compare."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from foothill.cli import options, output, plots
from foothill.cli.plots import differences
from foothill.errors import AclError
from foothill.golden import files, pairing, report
from foothill.golden.cases import suite
from foothill.golden.comparison import Comparison
from foothill.golden.files import Source
from foothill.golden.tolerance import Tolerance


class _Outcome(NamedTuple):
    case: suite.Case | None  # None outside a suite
    tensors: list[Comparison]  # none if the case has no results

    @property
    def matches(self) -> bool:
        return bool(self.tensors) and all(each.matches for each in self.tensors)

    def as_data(self) -> dict[str, Any]:
        data = {"match": self.matches, "tensors": list(map(report.as_data, self.tensors))}
        return {**self.case._asdict(), "missing": not self.tensors, **data} if self.case else data


def _compare_suite(
    expected: Path, actual: Path, how: pairing.Options, page_only: bool
) -> list[_Outcome]:
    suite.check_same_inputs(expected, actual)
    outcomes = []
    for case in suite.read(expected):
        if not (page_only and case.readings):
            golden, found = suite.expected_values(expected, case), suite.results(actual, case)
            tensors = found and pairing.compare_sources(
                Source(None, golden), Source(None, found), how
            )
            outcomes.append(_Outcome(case, tensors or []))
    if not (outcomes and outcomes[0].case):
        raise AclError(f"{expected} has no case{' that follows the page' * page_only}")
    if not any(each.tensors for each in outcomes):
        example = actual / outcomes[0].case.name
        raise AclError(f"{actual} holds no results; put each case's in a folder such as {example}")
    return outcomes


def _suite_lines(outcomes: list[_Outcome]) -> Iterator[str]:
    failures = [(each.case, each.tensors) for each in outcomes if each.case and not each.matches]
    for case, tensors in failures:
        yield f"{case.name}{'' if tensors else ': no results'}"
        if tensors:
            yield from (f"  rests on a reading: {reading}" for reading in case.readings)
            yield from (f"  {line}" for t in tensors if not t.matches for line in report.lines(t))
    missing = sum(not tensors for _, tensors in failures)
    readings = sum(bool(tensors and case.readings) for case, tensors in failures)
    counts = {
        "differing from the page": len(failures) - missing - readings,
        "differing on a reading of it": readings,
        "missing": missing,
    }
    parts = [f"{len(outcomes) - len(failures)} of {len(outcomes)} cases match"]
    yield "; ".join(parts + [f"{count} {words}" for words, count in counts.items() if count])


def compare(
    expected: Annotated[str, typer.Argument(help="Any form that `run` reads, or a suite.")],
    actual: Annotated[
        str, typer.Argument(help="The same. A raw dump takes the expected type and shape.")
    ],
    steps: Annotated[
        int | None, typer.Option(help="How many steps of its type an element may be off.")
    ] = None,
    floor: Annotated[
        float | None, typer.Option(help="An absolute difference that always passes.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(help="The share of elements that may differ at all.")
    ] = None,
    worst: Annotated[int, typer.Option(min=0, help="How many elements to list.")] = 5,
    page_only: Annotated[
        bool, typer.Option("--page-only", help="In a suite, skip the cases that rest on a reading.")
    ] = False,
    types: options.Types = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Show where and how a result differs from the golden one.

    The status is 0 for a match, 1 for a difference and 2 for bad input.
    """
    with output.refusals_exit():
        given: dict[str, Any] = {"steps": steps, "floor": floor, "rate": rate}
        changes = {name: value for name, value in given.items() if value is not None}
        Tolerance(**changes)  # refuses a bad one before any file is read
        changes |= {} if floor is None else {"floors": ""}
        how = pairing.Options(changes, worst, tuple(types or ()))
        if plot:
            plots.check(plot)
        one, other = files.parse(expected), files.parse(actual)
        if is_suite := suite.is_suite(one.path):
            if one.name or other.name or one.details or other.details:
                raise AclError(f"{one.path} is a suite; give both folders with no name or type")
            outcomes = _compare_suite(one.path, other.path, how, page_only)
        else:
            outcomes = [_Outcome(None, pairing.compare_sources(one, other, how))]
        if plot:
            labelled = [(f"{c.name}: " if c else "", t) for c, tensors in outcomes for t in tensors]
            differences.save(labelled, plot)

    matches = all(each.matches for each in outcomes)
    if as_json:
        cases = [each.as_data() for each in outcomes]
        output.say_json({"match": matches, "cases": cases} if is_suite else cases[0])
    elif is_suite:
        output.say(*_suite_lines(outcomes))
    else:
        output.say(*(line for each in outcomes[0].tensors for line in report.lines(each)))
    raise typer.Exit(0 if matches else 1)
