"""FUZZ_CASES=5000 runs it at length."""

import os

import pytest

from tests.fuzzing import TARGETS, fuzz


@pytest.mark.parametrize("target", TARGETS)
def test_a_damaged_file_is_read_soundly_or_refused(target, tmp_path):
    fuzz(target, tmp_path / "files", range(int(os.environ.get("FUZZ_CASES", 20))))
