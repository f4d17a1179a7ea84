"""FUZZ_CASES=5000 runs it at length."""

import os

import pytest

from tests.fuzzing import TARGETS, fuzz


@pytest.mark.parametrize("target", TARGETS)
def test_a_damaged_file_is_read_soundly_or_refused(target, tmp_path):
    fuzz(target, tmp_path / "files", range(int(os.environ.get("FUZZ_CASES", 20))))


@pytest.mark.parametrize(
    ("target", "seed"),
    [
        ("yolo-seg", 95),
        ("yolo-seg", 280),
        ("table.jsonl", 234),
        ("labelwright.yaml", 57),
        ("create.json", 157),
    ],
)
def test_cases_that_longer_runs_found(target, seed, tmp_path):
    fuzz(target, tmp_path / "files", [seed])
