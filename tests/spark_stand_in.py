"""The few RDD operations that abkit uses, in this process: many shards, at no cost of a JVM."""

import pickle
from contextlib import nullcontext
from types import SimpleNamespace


class Partitions:
    def __init__(self, context, parts):
        self.context, self.parts = context, parts

    def mapPartitionsWithIndex(self, work):
        from pyspark import cloudpickle

        shipped = pickle.loads(cloudpickle.dumps(work))
        return Partitions(
            self.context, [list(shipped(n, iter(p))) for n, p in enumerate(self.parts)]
        )

    def mapPartitions(self, work):
        return self.mapPartitionsWithIndex(lambda _, part: work(part))

    def flatMap(self, work):
        return self.mapPartitions(lambda part: [made for item in part for made in work(item)])

    def union(self, other):
        return Partitions(self.context, self.parts + other.parts)

    def partitionBy(self, count, place_of):
        parts = [[] for _ in range(count)]
        for part in reversed(self.parts):  # a shuffle keeps no order
            for key, value in part:
                parts[place_of(key) % count].append((key, value))
        return Partitions(self.context, parts)

    def getNumPartitions(self):
        return len(self.parts)

    def collect(self):
        self.context.jobs += 1
        return [item for part in self.parts for item in part]


class Context:
    def __init__(self, cores):
        self.defaultParallelism, self.jobs = cores, 0

    def parallelize(self, items, count):
        return Partitions(self, [items[start::count] for start in range(count)])

    def broadcast(self, value):
        return SimpleNamespace(value=value, destroy=int)


def use_stand_in(monkeypatch, shards=9):
    """From here on, engine="spark" runs on this many shards in this process."""
    context = Context(shards)
    spark = SimpleNamespace(sparkContext=context)
    monkeypatch.setattr("abkit.sites.session", lambda master: nullcontext(spark))
    monkeypatch.setattr("abkit.spark.cluster.run_job", lambda spark, action: action())
    return context
