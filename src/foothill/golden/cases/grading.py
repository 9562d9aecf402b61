"""Finds a kernel's results for each case of a suite, and compares them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from foothill.core.errors import AclError, listing
from foothill.golden import files, pairing, spelling
from foothill.golden.cases import suite
from foothill.golden.cases.suite import EXPECTED, INPUTS, Case
from foothill.golden.comparison import Comparison
from foothill.golden.files import Source, raw_files, safely


class Outcome(NamedTuple):
    case: Case
    tensors: list[Comparison]  # none if the case has no results, or an error
    error: AclError | None = None

    @property
    def matches(self) -> bool:
        return bool(self.tensors) and all(each.matches for each in self.tensors)

    @property
    def is_missing(self) -> bool:
        return not (self.tensors or self.error)


class Grades(NamedTuple):
    outcomes: list[Outcome]
    skipped: int
    results_were_read: bool  # false if a second suite's expected values stood in for them


def _as_written(part: Path) -> set[Path]:
    with suppress(AclError), safely.reading(part):
        return raw_files.written_files(part)
    return set()


def _first_trace(folder: Path, cases: list[Case]) -> Path | None:
    """Anything in a copy of a suite that foothill did not put there, even an empty folder."""
    known = {folder / suite.MANIFEST}
    for case in cases:
        parts = [folder / case.name / part for part in (INPUTS, EXPECTED)]
        known.update([folder / case.name, *parts], *map(_as_written, parts))
    found = (each for each in sorted(folder.rglob("*")) if not safely.is_metadata(each.name))
    return next((each for each in found if each not in known), None)


def _is_written_over(expected: Path) -> bool:
    held = raw_files.tensor_files(expected) if expected.is_dir() else {}
    return not _as_written(expected).issuperset(file for each in held.values() for file in each)


def _find_results(folder: Path, case: Case) -> Path | None:
    """A folder or an archive with the case's name, or one inside that folder."""
    own, outputs = folder / case.name, set(map(spelling.key, case.outputs))
    inside = sorted(own.iterdir()) if own.is_dir() else []
    inside = [each for each in inside if not safely.is_metadata(each.name)]
    folders = [own, *(each for each in inside if each.name not in (INPUTS, EXPECTED))]
    dumps = {each: raw_files.tensor_files(each) for each in folders if each.is_dir()}
    named = [folder / f"{case.name}{suffix}" for suffix in files.ARCHIVE_SUFFIXES]
    places = [
        *(each for each, held in dumps.items() if outputs & set(map(spelling.key, held))),
        *(each for each in named if each.exists()),
    ]
    places = places or [each for each in inside if each.suffix.lower() in files.ARCHIVE_SUFFIXES]
    if len(places) > 1:
        raise AclError(f"there are results in {listing(places, 'and')}; keep only the latest")
    if not places and _is_written_over(own / EXPECTED):
        return own / EXPECTED
    # A folder whose dumps all have other names is tried too, for the message that says so.
    return next(iter(places or [each for each, held in dumps.items() if held]), None)


def _refuse_other_inputs(golden: Path, copy: Path) -> None:
    """Two releases, or two machines, may have made different cases from one seed."""
    sums = []
    with suppress(AclError), safely.reading(copy):
        sums = [list(raw_files.recorded_checksums(each).values()) for each in (golden, copy)]
    if sums and sums[0] != sums[1]:
        raise AclError(
            f"{copy} holds other inputs than {golden}; compare with the suite it came from"
        )


def _grade_case(
    expected: Path, actual: Path, case: Case, options: pairing.Options, is_untouched: bool
) -> Outcome:
    golden, own = expected / case.name, actual / case.name
    try:
        with safely.reading(own):
            found = own / EXPECTED if is_untouched else _find_results(actual, case)
        if not (found and found.exists()):
            return Outcome(case, [])
        _refuse_other_inputs(golden / INPUTS, own / INPUTS)
        if not (record := golden / EXPECTED / raw_files.RECORD).is_file():
            raise pairing.BadGolden(f"{record} is missing; make the suite again")
        types = {name: each for name, each in options.types.items() if case.has_output(name)}
        sources = Source(None, golden / EXPECTED), Source(None, found)
        return Outcome(case, pairing.compare_sources(*sources, replace(options, types=types))[0])
    except AclError as refusal:
        return Outcome(case, [], refusal)


def grade(expected: Path, actual: Path, options: pairing.Options, page_only: bool) -> Grades:
    """A case that cannot be compared fails alone."""
    if not actual.is_dir():
        raise AclError(f"{actual} is not a folder; a suite is compared with a folder of results")
    cases = suite.read(expected)
    suite.check_made_alike(expected, actual)
    if not (chosen := [case for case in cases if not (page_only and case.readings)]):
        raise AclError(f"{expected} has no case{' that follows the page' * page_only}")
    for name in options.types:
        if not any(case.has_output(name) for case in chosen):
            raise AclError(f"--type names {name}; no case of {expected} has such an output")

    trace = _first_trace(actual, cases)
    outcomes = [_grade_case(expected, actual, case, options, not trace) for case in chosen]
    if all(each.is_missing for each in outcomes):
        example = actual / chosen[0].name / f"{next(iter(chosen[0].outputs), 'NAME')}.bin"
        seen = f" ({trace} is not one)" if trace else ""
        raise AclError(f"{actual} holds no results{seen}; write each to a file such as {example}")
    return Grades(outcomes, len(cases) - len(chosen), bool(trace))
