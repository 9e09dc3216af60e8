"""The track and forecast tables, their readers, and geometry on the sphere."""
