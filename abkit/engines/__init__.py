"""Rows -> one row a unit -> mergeable moments."""
