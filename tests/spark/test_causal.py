import causal_worlds as worlds
import pyarrow as pa
from causal_agreement import assert_close

import abkit


def on_spark(spark, frame):
    return spark.createDataFrame(pa.Table.from_pandas(frame)).coalesce(1)


def test_a_forecast_from_two_spark_frames(spark):
    experiment, history = worlds.surrogates(0, 3000, 1000)
    roles = {"outcome": "later", "surrogates": ["s0", "s1"], "learner": "linear"}
    found = abkit.long_term(on_spark(spark, experiment), history=on_spark(spark, history), **roles)
    assert_close(found, abkit.long_term(experiment, history=history, **roles))


def test_executors_apply_the_boosted_models_of_an_action(spark):
    frame = worlds.confounded(0, 4000).filter(regex="x|action|outcome")
    roles = {"treatment": "action", "outcome": "outcome", "repeats": 1}
    roles["covariates"] = list(frame.filter(regex="^x"))
    assert_close(abkit.impact(on_spark(spark, frame), **roles), abkit.impact(frame, **roles), 1.5)
