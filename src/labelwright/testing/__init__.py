"""The contracts that plug-ins must keep, as checks to call from any test runner.

The built-in detectors, formats and steps pass these same checks. A breach raises AssertionError.
"""

from labelwright.testing.detectors import check_cached_run, check_detector
from labelwright.testing.formats import check_format
from labelwright.testing.steps import check_step

__all__ = ["check_cached_run", "check_detector", "check_format", "check_step"]
