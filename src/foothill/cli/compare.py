"""foothill compare."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foothill.catalog.tolerance import Tolerance
from foothill.cli import options, output, plots
from foothill.cli.plots import differences
from foothill.core.errors import AclError
from foothill.golden import files, pairing, report
from foothill.golden.cases import grading, suite, summary
from foothill.golden.files import Source, raw_files


def _compare_files(
    expected: Source, actual: Source, how: pairing.Options, plot: Path | None, as_json: bool
) -> bool:
    if suite.is_suite(actual.path) and not raw_files.tensor_files(actual.path):
        raise AclError(f"{actual.path} is a suite; give it first, and then the folder of results")
    results, left_out = pairing.compare_sources(expected, actual, how)
    is_itself = any(result.is_of_itself for result in results)
    if is_itself and any(result.is_recorded for result in results):
        raise AclError(
            f"{actual.path} is the golden file itself; give your kernel's results second"
        )
    if results and all(result.is_of_a_twin for result in results):
        output.warn(
            f"foothill wrote the same values to both sides, so {actual.path} may be a copy of the "
            "golden file, and not your kernel's results"
        )
    if plot:
        differences.save([("", result) for result in results], plot)
    matches = all(result.matches for result in results)
    if as_json:
        tensors = list(map(report.as_data, results))
        output.say_json({"match": matches, "results_read": not is_itself, "tensors": tensors})
    else:
        output.say(*(line for result in results for line in report.lines(result)))
        output.say(*report.summary(results, left_out, is_itself))
    return matches


def _compare_suite(
    expected: Source,
    actual: Source,
    how: pairing.Options,
    plot: Path | None,
    as_json: bool,
    page_only: bool,
) -> bool:
    if expected.name or actual.name or expected.details or actual.details:
        raise AclError(f"{expected.path} is a suite; give both folders with no name or type")
    grades = grading.grade(expected.path, actual.path, how, page_only)
    if plot:
        differences.save(
            [(f"{o.case.name}: ", t) for o in grades.outcomes for t in o.tensors], plot
        )
    if as_json:
        output.say_json(summary.as_data(grades))
    else:
        output.say(*summary.lines(grades))
    for outcome in grades.outcomes:
        if isinstance(outcome.error, pairing.BadGolden):
            raise outcome.error
    if grades.no_results:
        raise grades.no_results
    return grades.matches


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
    ignore_checksums: Annotated[
        bool, typer.Option("--ignore-checksums", help="Accept a golden file that has been edited.")
    ] = False,
    types: options.Types = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Show where and how a result differs from the golden one.

    The status is 0 for a match, 1 for a difference and 2 for bad input.
    """
    given: dict[str, Any] = {"steps": steps, "floor": floor, "rate": rate}
    changes = {name: value for name, value in given.items() if value is not None}
    Tolerance(**changes)  # refuses a bad one before any file is read
    how = pairing.Options(changes, worst, files.read_types(types or ()), not ignore_checksums)
    if plot:
        plots.check(plot)
    one, other = files.parse(expected), files.parse(actual)
    if suite.is_suite(one.path):
        matches = _compare_suite(one, other, how, plot, as_json, page_only)
    else:
        matches = _compare_files(one, other, how, plot, as_json)
        if page_only:
            output.warn(f"--page-only has skipped nothing, since {one.path} is not a suite")
    raise typer.Exit(0 if matches else 1)
