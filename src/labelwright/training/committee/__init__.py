"""A student for rows made of linear, forest, extra-trees and kernel models. It needs no torch."""

from labelwright.training.committee.stack import Stack
from labelwright.training.committee.tuning import Tuned, fit_stack

__all__ = ["Stack", "Tuned", "fit_stack"]
