"""Scores and result tables."""
