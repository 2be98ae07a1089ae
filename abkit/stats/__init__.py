"""Pure functions of moments: no files, no tables, no names."""
