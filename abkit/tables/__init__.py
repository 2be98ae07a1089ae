"""Files and frames in: a table of named columns, their values as people type them, their roles."""
