"""A study's outcome is a `VerificationInput`."""

from tcsys.verify.inputs import VerificationInput

Outcome = VerificationInput
