"""Before an experiment: how large it must be, and how the analysis behaves with no effect."""
