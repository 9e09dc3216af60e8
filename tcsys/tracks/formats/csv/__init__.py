"""Track and forecast tables in CSV, as tcsys and spreadsheets write them."""
