"""A study file and the stages that it drives."""
