"""What a command sets before it imports its libraries."""

import os


def use_one_blas_thread() -> None:
    """For work that brings its own threads. OpenBLAS's would only spin while libraries load."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
