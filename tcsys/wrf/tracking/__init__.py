"""Follow a storm through WRF's output."""
