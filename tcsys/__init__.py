"""Typhoon track research on HPC clusters."""
