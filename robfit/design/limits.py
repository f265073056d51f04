"""The largest design that robfit builds."""

from robfit.errors import InputError

MAX_COLUMNS = 1_000_000
MAX_CELLS = 500_000_000  # 4 GB of float64


def require_size(rows: int, columns: int) -> None:
    """Refuse a design past the limit. Call it before building the design."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        columns = min(columns, 10**18)
        raise InputError(
            f"The design is too large: {rows:,} rows by at least {columns:,} columns "
            f"({8e-9 * rows * columns:,.1f} GB). The limit is {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells. Use fewer predictors, interactions or levels, or absorb a "
            "large factor, as in y ~ x | firm."
        )
