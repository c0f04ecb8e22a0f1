"""The ops under test. An op joins every test in this folder with one entry here."""

import pytest

from tests.ops import hadamard, masked

ENTRIES = [hadamard.ENTRY, masked.MM_ENTRY, masked.GEMV_ENTRY]

each_entry = pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)

each_typical_case = pytest.mark.parametrize(
    ("entry", "case"),
    [pytest.param(e, case, id=f"{e.name}-{case.name}") for e in ENTRIES for case in e.typical],
)
