"""arena-rank's side of games.py, which runs this in arena-rank's own environment.

It prints the seconds, the centred ratings and their errors as JSON. The penalty and
the reweighting are off, so that the model is the same.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from arena_rank.models.contextual_bradley_terry import ContextualBradleyTerry
from arena_rank.utils.data_utils import ContextualPairDataset


def rate(battles, features, model):
    dataset = ContextualPairDataset.from_pandas(battles, features, reweighted=False)
    model.params = {name: 0 * value for name, value in model.params.items()}
    model.fit(dataset)
    found = model.compute_ratings_and_cis(dataset)
    order = np.argsort(found["competitors"])
    ratings = np.asarray(found["ratings"])[order] / model.alpha
    errors = np.sqrt(np.asarray(found["variances"]))[order] / model.alpha
    return (ratings - ratings.mean()).tolist(), errors.tolist()


def main(path, clock_name, *features):
    battles, clock = pd.read_csv(path), getattr(time, clock_name)
    battles["winner"] = np.where(battles["a_won"], "model_a", "model_b")
    model = ContextualBradleyTerry(battles["model_a"].nunique(), len(features), reg=0.0)
    rate(battles, list(features), model)  # compiles
    started = clock()
    answers = rate(battles, list(features), model)
    print(json.dumps([clock() - started, *answers]))


if __name__ == "__main__":
    main(*sys.argv[1:])
