"""The track and forecast tables: their columns, the files that they are read from, and which storm is which."""
