"""The ops under test. An op joins every test in this folder with one entry here."""

import pytest

from tests.attention import entries as attention
from tests.attention import quantized_entries as quantized_attention
from tests.fft import signal_entries, transform_entries
from tests.hadamard import entry as hadamard
from tests.layer_parts import entries as layer_parts
from tests.matmul import entries as matmul
from tests.matmul import gather_entries, quantized_entries
from tests.reduce import entries as reduce
from tests.select import entries as select

ENTRIES = [
    hadamard.ENTRY,
    matmul.MM_ENTRY,
    matmul.MATMUL_ENTRY,
    matmul.GEMV_ENTRY,
    gather_entries.ENTRY,
    *quantized_entries.ENTRIES,
    *attention.ENTRIES,
    quantized_attention.ENTRY,
    *layer_parts.ENTRIES,
    *reduce.ENTRIES,
    *select.ENTRIES,
    *transform_entries.ENTRIES,
    *signal_entries.ENTRIES,
]

each_entry = pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)


def _typical_cases(entries):
    cases = [
        pytest.param(e, case, id=f"{e.name}-{case.name}") for e in entries for case in e.typical
    ]
    return pytest.mark.parametrize(("entry", "case"), cases)


each_differentiable_regime = pytest.mark.parametrize(
    ("entry", "case"),
    [
        pytest.param(e, case, id=f"{e.name}-{case.name}")
        for e in ENTRIES
        for case in e.regimes
        if e.differentiable
    ],
)
each_typical_case = _typical_cases(ENTRIES)
each_thorough_case = _typical_cases(e for e in ENTRIES if e.thorough)
each_differentiable_case = _typical_cases(e for e in ENTRIES if e.differentiable)
