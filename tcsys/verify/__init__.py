"""Verify forecasts against best tracks. These modules compute statistics, and `report` presents them.

A `VerificationInput` holds the forecasts and the best tracks, and `ComparisonRules` say how the models are compared.
At each lead, `LeadErrors` holds every model's error from every start, and a `Comparison` finds the common sample.
A `VerificationResult` holds the tidy tables of scores.
"""
