"""Entry points for the competitions' runners. They play the POLICY named in FLATLAND_KIT_POLICY."""

from reinforcement_learning.submission.entry import SubmissionObservation, SubmissionPolicy

__all__ = ["SubmissionObservation", "SubmissionPolicy"]
