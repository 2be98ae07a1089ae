"""Results as a terminal table, HTML, Markdown, JSON and CSV."""
