"""Sizes past which an analysis is refused at once, all set above real use."""

MAX_LEVELS = 127  # codes are held in one signed byte
MAX_BICLUSTERS = 62  # sampled together: a row's memberships are the bits of one integer
MAX_CELLS = 2_000_000_000  # a byte each as codes, and a copy while they are encoded
MAX_BICLUSTER_CELLS = 1_000_000_000  # about 18 bytes each while the chains run
MAX_NORMAL_CELLS = 400_000_000  # about 50
MAX_SEARCH_LEVELS = 20_000  # of all the items together: the search counts every pair
MAX_TRACE_BYTES = 8 * 2**30  # half of a laptop's memory
MAX_FILE_BYTES = 2 * 2**30  # unpacked
MAX_FILE_CELLS = 500_000_000  # eight bytes each once read
MAX_FILE_COLUMNS = 1_000_000  # pandas makes an object of each
MAX_LINE_LENGTH = 2**25  # a line is held whole, and this leaves room for the most columns
MAX_WORKBOOK_BYTES = 2**30  # unpacked


def check_cells(n_rows: int, n_columns: int, most: int = MAX_CELLS) -> None:
    if n_rows * n_columns > most:
        raise ValueError(
            f"The table has {n_rows:,} x {n_columns:,} cells, over the limit of {most:,}. "
            "Keep fewer columns or rows."
        )


def check_search_levels(n_levels: int) -> None:
    if n_levels > MAX_SEARCH_LEVELS:
        raise ValueError(
            f"The items have {n_levels:,} levels in all, over the limit of {MAX_SEARCH_LEVELS:,} for a "
            "structure search. Keep fewer columns, for instance with lt.top_variable or lt.select_genes."
        )


def check_file_size(n_bytes: int, most: int) -> None:
    if n_bytes > most:
        raise ValueError(
            f"Unpacked, the file is over the limit of {most / 2**30:g} GiB. Split it, or load it with a tool "
            "for large data and pass the table itself."
        )


def check_file_cells(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_FILE_COLUMNS:
        raise ValueError(f"The file is over the limit of {MAX_FILE_COLUMNS:,} columns. Save it transposed.")
    if n_rows * n_columns > MAX_FILE_CELLS:
        raise ValueError(
            f"With {n_rows:,} lines or more of {n_columns:,} cells, the file is over the limit of "
            f"{MAX_FILE_CELLS:,} cells. Keep fewer rows or columns, or load it as a sparse matrix."
        )


def check_trace(n_bytes: float) -> None:
    if n_bytes > MAX_TRACE_BYTES:
        raise ValueError(
            f"The trace would take {n_bytes / 2**30:.1f} GiB, over the limit of "
            f"{MAX_TRACE_BYTES / 2**30:.0f} GiB. Ask for fewer draws or chains."
        )
