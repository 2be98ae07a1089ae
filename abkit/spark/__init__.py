"""The analysis on Spark's executors, each of which runs abkit's own code on a shard of units."""
