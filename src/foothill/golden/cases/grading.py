"""Finds a kernel's results for each case of a suite, and compares them."""

import filecmp
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from foothill.core.errors import AclError, listing
from foothill.golden import files, pairing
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
        return bool(self.tensors) and all(tensor.matches for tensor in self.tensors)

    @property
    def is_missing(self) -> bool:
        return not (self.tensors or self.error)


class Grades(NamedTuple):
    outcomes: list[Outcome]
    skipped: int
    # If there are no results, this says so, and the outcomes compare two suites' golden values.
    no_results: AclError | None

    @property
    def matches(self) -> bool:
        return not self.no_results and all(outcome.matches for outcome in self.outcomes)


def _as_written(part: Path) -> set[Path]:
    with suppress(AclError), safely.reading(part):
        return raw_files.written_files(part)
    return set()


def _first_trace(folder: Path, cases: list[Case]) -> Path | None:
    """Anything in a copy of a suite that foothill did not put there, even an empty folder."""
    with suppress(AclError):
        cases = cases + suite.read(folder)  # another release may have made other cases
    known = {folder / suite.MANIFEST}
    for case in cases:
        parts = [folder / case.name / part for part in (INPUTS, EXPECTED)]
        known.update([folder / case.name, *parts], *map(_as_written, parts))
    found = (path for path in sorted(folder.rglob("*")) if not safely.is_metadata(path.name))
    return next((path for path in found if path not in known), None)


def _results_in_expected(own: Path, golden: Path) -> list[Path]:
    """Finds results that a harness wrote into a case's `expected` folder.

    In a copy of a suite, a file with the golden bytes may be a right result, or just the copy.
    """
    if not (folder := own / EXPECTED).is_dir():
        return []
    dumps = [file for files in raw_files.tensor_files(folder).values() for file in files]
    marks_of_a_copy = own / INPUTS, folder / raw_files.RECORD, own.parent / suite.MANIFEST
    if not any(mark.exists() for mark in marks_of_a_copy):
        return [folder] if dumps else []
    twins = {file: golden / EXPECTED / file.name for file in dumps}
    copied = [f for f, twin in twins.items() if twin.is_file() and filecmp.cmp(f, twin, False)]
    if copied and len(copied) < len(dumps):
        raise AclError(
            f"{folder} has been written to, but {copied[0].name} may still be the golden one; "
            f"write the results to {own / 'output'}"
        )
    return [folder] if len(copied) < len(dumps) else []


def _holds_an_output(place: Path, case: Case) -> bool:
    """An archive that cannot be read counts, so that its fault is reported."""
    if place.is_dir():
        return any(map(case.has_output, raw_files.tensor_files(place)))
    with suppress(AclError):
        archive = files.read(Source(None, place)).tensors
        return len(archive.places()) == len(case.outputs) or any(map(case.has_output, archive))
    return True


def _find_results(own: Path, golden: Path, case: Case) -> Path | None:
    """A folder or an archive with the case's name, or one anywhere inside that folder."""

    def may_hold_results(path: Path) -> bool:
        top = path.relative_to(own).parts[0].lower()
        is_container = path.is_dir() or path.suffix.lower() in files.ARCHIVE_SUFFIXES
        return is_container and not (
            top == INPUTS or EXPECTED in top or safely.is_metadata(path.name)
        )

    inside = [own, *filter(may_hold_results, sorted(own.rglob("*")))] if own.is_dir() else []
    named = [own.with_name(own.name + suffix) for suffix in files.ARCHIVE_SUFFIXES]
    places = [
        *(path for path in inside if _holds_an_output(path, case)),
        *(path for path in named if path.exists()),
        *_results_in_expected(own, golden),
    ]
    if len(places) > 1:
        raise AclError(f"there are results in {listing(places, 'and')}; keep only the latest")
    # Also try tensors whose names all differ, so that the error can say that they do.
    others = (path for path in inside if path.is_file() or raw_files.tensor_files(path))
    return places[0] if places else next(others, None)


def _refuse_other_inputs(golden: Path, copy: Path) -> None:
    """Two releases may make different cases from one seed, and a harness may change a file."""
    for file in sorted(golden.glob("*.bin")):
        if (twin := copy / file.name).is_file() and not filecmp.cmp(file, twin, shallow=False):
            raise AclError(f"{twin} differs from {file}; compare with the suite that it came from")


def _grade_case(
    expected: Path, actual: Path, case: Case, options: pairing.Options, is_untouched: bool
) -> Outcome:
    golden, own = expected / case.name, actual / case.name
    try:
        with safely.reading(own):
            found = own / EXPECTED if is_untouched else _find_results(own, golden, case)
            _refuse_other_inputs(golden / INPUTS, own / INPUTS)
        if not (found and found.exists()):
            return Outcome(case, [])
        if not (record := golden / EXPECTED / raw_files.RECORD).is_file():
            raise pairing.BadGolden(f"{record} is missing; make the suite again")
        types = {name: dtype for name, dtype in options.types.items() if case.has_output(name)}
        sources = Source(None, golden / EXPECTED), Source(None, found)
        options = replace(options, types=types, needs_every_tensor=True)
        return Outcome(case, pairing.compare_sources(*sources, options)[0])
    except AclError as refusal:
        return Outcome(case, [], refusal)


def _has_results(own: Path, case: Case) -> bool:
    with suppress(AclError), safely.reading(own):
        return _find_results(own, own, case) is not None
    return True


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
    if not trace and any(_has_results(expected / case.name, case) for case in chosen):
        raise AclError(f"{expected} holds results, and {actual} none; give the suite first")
    outcomes = [_grade_case(expected, actual, case, options, not trace) for case in chosen]
    example = actual / chosen[0].name / f"{next(iter(chosen[0].outputs), 'NAME')}.bin"
    seen = f" ({trace} is not one)" if trace else ""
    refusal = AclError(f"{actual} holds no results{seen}; write each to a file such as {example}")
    if all(outcome.is_missing for outcome in outcomes):
        raise refusal
    return Grades(outcomes, len(cases) - len(chosen), None if trace else refusal)
