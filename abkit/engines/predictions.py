"""--adjust ml: cross-fitted LightGBM predictions of an outcome, to serve as a covariate."""

from collections.abc import Iterator, Sequence

import lightgbm
import numpy as np

from abkit.arrays import Array, Floats, Mask
from abkit.engines.columns import Block, Column, by_part
from abkit.engines.labels import NONE
from abkit.engines.sampling import draw_folds, from_sample
from abkit.engines.units import Design
from abkit.threads import thread_count

FOLDS = 5
MOST_TRAINING_UNITS = 100_000
FEWEST_TRAINING_UNITS = 50
MOST_TREES, PATIENCE = 200, 10

Models = list[lightgbm.Booster | None]  # one for each fold


class Predictor:
    """No unit's prediction comes from a model that saw it or its cluster, and none sees the arm."""

    def __init__(self, covariates: Sequence[Column], design: Design, seed: int) -> None:
        self._covariates, self._seed = covariates, seed
        self._fold, self._random = draw_folds(len(design.arm.codes), design.cluster, FOLDS, seed)
        self._present = np.flatnonzero(design.arm.codes != NONE)

    def predict(self, outcomes: Sequence[Column]) -> list[Column]:
        columns = [Column.of(self._fold), *outcomes, *self._covariates]

        def fit(sample: list[Array]) -> list[Models]:
            folds, *targets = sample[: 1 + len(outcomes)]
            features = np.column_stack(sample[1 + len(outcomes) :])
            return [
                [self._model(features, target, folds != fold) for fold in range(FOLDS)]
                for target in targets
            ]

        fitted = from_sample(
            "predictions",
            self._present,
            lambda chosen: [column.gather()[chosen] for column in columns],
            fit,
            MOST_TRAINING_UNITS,
            self._random,
        )
        return [self._scored(models) for models in fitted]

    def _scored(self, models: Models) -> Column:
        predictions: Floats = np.zeros(len(self._fold))

        def score(blocks: Iterator[Block]) -> None:
            for block in blocks:
                features = np.column_stack([column.read(block) for column in self._covariates])
                for fold, model in enumerate(models):
                    chosen = self._fold[block[0]] == fold
                    if model and chosen.any():
                        predictions[block[0]][chosen] = model.predict(
                            features[chosen], num_threads=1
                        )

        for _ in by_part(self._covariates, score):
            pass
        return Column.of(predictions)

    def _model(self, features: Floats, target: Floats, seen: Mask) -> lightgbm.Booster | None:
        rows = np.flatnonzero(np.isfinite(target) & seen)
        if len(rows) < FEWEST_TRAINING_UNITS or np.ptp(target[rows]) == 0:
            return None
        # LightGBM keeps its targets as 32-bit floats.
        standard = (target - target[rows].mean()) / target[rows].std()
        stopping, training = np.split(rows, [len(rows) // 6])
        settings = {
            "learning_rate": 0.15,
            "num_leaves": 15,
            "max_bin": 63,
            "min_data_in_leaf": max(10, len(training) // 500),
            "num_threads": thread_count() if len(rows) > 20_000 else 1,
            "seed": self._seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        return lightgbm.train(
            settings,
            lightgbm.Dataset(features[training], standard[training]),
            MOST_TREES,
            valid_sets=[lightgbm.Dataset(features[stopping], standard[stopping])],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
