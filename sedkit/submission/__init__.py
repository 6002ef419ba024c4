"""Packages for DCASE task 4. Building one runs models; checking one needs no torch."""

from sedkit.submission.check import Verdict, check_submission
from sedkit.submission.package import submit

__all__ = ["Verdict", "check_submission", "submit"]
