"""The analysis of rows that are in PostgreSQL, which groups them before they travel."""
