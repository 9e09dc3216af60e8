"""Synthetic input and stand-in programs, which test a site and show no skill."""
