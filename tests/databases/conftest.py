import re

import pytest
from agreement import assert_agree

import abkit


@pytest.fixture
def fetched(monkeypatch):
    """How many rows each statement that read a table's rows has sent."""
    from abkit.databases import rows

    counts, fetch = [], rows.fetch

    def counting(*arguments):
        piece = fetch(*arguments)
        counts.append(sum(part.rows for part in piece.parts))
        return piece

    monkeypatch.setattr(rows, "fetch", counting)
    return counts


@pytest.fixture
def agree(postgres):
    """Asserts that the database gives the frames' whole result. `alter` changes columns' types."""

    def run(frame, assignments=None, alter=(), **options):
        names = [None if each is None else postgres.load(each) for each in (frame, assignments)]
        postgres.run(*(f"ALTER TABLE {names[0]} ALTER {change}" for change in alter))
        ours = abkit.analyze(postgres.url, table=names[0], assignments_table=names[1], **options)
        theirs = abkit.analyze(frame, assignments=assignments, **options)
        assert_agree(ours, theirs)
        assert [re.sub(r"table_\d+", "the frame", note) for note in ours.notes] == theirs.notes
        return ours

    return run
