"""The analysis from end to end: tables, engines and statistics put together into a result."""
