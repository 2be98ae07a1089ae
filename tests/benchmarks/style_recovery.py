"""Do MARS's class-demeaned embeddings hold the simulator's hidden style?

python tests/benchmarks/style_recovery.py

One linear map from embeddings to style serves every class. It is scored on products that it was not
fitted to, and more strictly on a room that it was not fitted to.
"""

import argparse

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from recommenders import Recommender, make_policy
from recommenders.evaluation import embeddings, hold_out
from recommenders.mars.analysis import analysed
from simulations.browsing import ROOMS, Browsing, browse

ROOM_OF = {name: room for room, names in ROOMS.items() for name in names}


def style_explained(recommender, products):
    """R squared, with each quarter of the products predicted from the other three."""
    vectors = recommender.policy.vectors
    products = products.set_index("item_id").loc[recommender.items[vectors.known]]
    classes, rooms = products["class"].to_numpy(), products["class"].map(ROOM_OF).to_numpy()
    learned = embeddings.demeaned(vectors.learned, classes)
    styles = embeddings.demeaned(products.filter(like="style_").to_numpy(), classes)
    folds = {"products": np.arange(len(styles)) % len(ROOMS), "rooms": rooms}
    return {
        name: r2_score(
            styles,
            cross_val_predict(
                RidgeCV(np.logspace(-2, 4)), learned, styles, groups=fold, cv=LeaveOneGroupOut()
            ),
        )
        for name, fold in folds.items()
    }


def study(design, policy):
    views, orders, products = browse(design)
    history, later = hold_out(views)
    recommender = Recommender(policy).fit(history)
    analysis = analysed(policy, history, later, products.set_index("item_id")["class"], orders)
    return style_explained(recommender, products), analysis


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    for style in (Browsing.style, 0):
        policy = make_policy("mars", seed, settings={"members": 1})
        explained, analysis = study(Browsing(style=style, seed=seed), policy)
        in_room = sum(ROOM_OF[first] == ROOM_OF[second] for first, second in analysis.complements)
        print(f"style {style}: R squared on held-out {explained}")
        print(f"{in_room} of {len(analysis.complements)} complements share a room")
        print(analysis.style_transfer.iloc[:, :-2].round(4).to_string(index=False), flush=True)
