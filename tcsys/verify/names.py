"""Every file that the report of one study may have, so that a folder can be checked before there is a report."""

from tcsys.verify.folder import PAGE

_TIDY = "scores all_scores differences breakdowns dropped forecasts models trials cases"
_TABLES = """
    errors own-samples quantiles skill along-track cross-track coverage ensembles wind pressure seeds latitude
    longitude dropped by-turn by-intensity by-region by-month by-season models campaign
"""
_PAPER_TABLES = [
    *(f"correction-table-{number}" for number in range(2, 6)),
    *(f"lfinformer-table-{number}" for number in range(2, 9)),
]
_FIGURES = """
    error-by-lead error-by-season error-by-group tracks-typical tracks-worst tracks-turns forecast-against-observed
    mse-split mse-maps sweep-history
"""
REPORT_FILES = [
    *(PAGE, "scores.md", "scores.parquet", "all_scores.parquet"),
    *(f"{name}.csv" for name in _TIDY.split()),
    *(f"tables/{name}.{kind}" for name in _TABLES.split() + _PAPER_TABLES for kind in ("md", "tex", "csv")),
    *(f"figures/{name}.{kind}" for name in _FIGURES.split() for kind in ("png", "pdf")),
]
