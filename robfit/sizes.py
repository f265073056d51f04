"""The largest design that robfit stores, and the most coefficients that it solves for at once."""

from robfit.errors import InputError

MAX_COLUMNS = 1_000_000
MAX_CELLS = 500_000_000  # 4 GB of float64
MAX_ENTRIES = 100_000_000  # of a sparse design, which has them in a few copies with their places
MAX_JOINT = 10_000  # columns whose Gram matrix is factorized


def require_size(rows: int, columns: int, entries: int | None = None) -> None:
    """Refuse a design past the limit before it is built. A sparse one has so many `entries`."""
    fits = rows * columns <= MAX_CELLS if entries is None else entries <= MAX_ENTRIES
    if columns > MAX_COLUMNS or not fits:
        columns = min(columns, 10**18)
        size = f"{8e-9 * rows * columns:,.1f} GB" if entries is None else f"{entries:,} not 0"
        raise InputError(
            f"The design is too large: {rows:,} rows by at least {columns:,} columns ({size}). "
            f"The limit is {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells, or in a sparse design "
            f"{MAX_ENTRIES:,} that are not 0. Use fewer predictors, interactions or levels, or "
            "absorb a large factor, as in y ~ x | firm."
        )


def require_joint(columns: int, what: str) -> None:
    if columns > MAX_JOINT:
        raise InputError(
            f"Too many columns in {what}: {columns:,}, where the limit is {MAX_JOINT:,}. Absorb a "
            "large factor, as in y ~ x | firm, or penalize its levels singly: group_terms=False."
        )
