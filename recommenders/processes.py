"""This process's place among those that torchrun started. Asking needs no torch."""

import os


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def process_rank() -> int:
    return int(os.environ.get("RANK", 0)) if process_count() > 1 else 0
