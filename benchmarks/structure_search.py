"""The structure search against published results, on known structures, and at scale.

python -m benchmarks.structure_search [recovery scale hiv_test house_building vote alarm coil_42 ...]
"""

import resource
import sys
import time
from multiprocessing import get_context

import numpy as np
import pandas as pd

import latentia as lt
from benchmarks.common import SHARED_DATA, has_shared_data, timed
from latentia.core.threads import available_cores
from latentia.latent.network import Network

SETS = ["hiv_test", "house_building", "vote", "alarm", "coil_42", "news_100", "webkb_336"]


def three_latents(shared):
    """X2 - X1 - X3 with three items each. With `shared`, two items have a second parent."""
    parents = {"X2": ["X1"], "X3": ["X1"]} | {f"y{j + 1}": [f"X{j // 3 + 1}"] for j in range(9)}
    if shared:
        parents |= {"y4": ["X2", "X3"], "y9": ["X3", "X1"]}
    return lt.Structure({"X1": 2, "X2": 2, "X3": 2}, parents)


def random_tree(n_items, rng):
    """Four items to a latent, of two or three states."""
    states = {f"Z{z}": int(rng.integers(2, 4)) for z in range(n_items // 4)}
    parents = {f"Z{z}": [f"Z{rng.integers(z)}"] for z in range(1, len(states))}
    return lt.Structure(states, parents | {f"y{j}": [f"Z{j // 4}"] for j in range(n_items)})


def draw(structure, n_rows, rng):
    """Three-level items. Each state of each parent favours one value of the child."""
    tables = {}
    for node in (*structure.latents, *structure.items):
        size, logits = structure.states.get(node, 3), np.zeros(structure.states.get(node, 3))
        for parent in structure.parents.get(node, ()):
            favoured = np.eye(size)[np.resize(rng.permutation(size), structure.states[parent])]
            strength = rng.uniform(1.2, 1.8) if node in structure.states else rng.uniform(1.8, 2.6)
            logits = logits[..., None, :] + strength * favoured
        tables[node] = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
    drawn = Network(structure, pd.Index(structure.items), tables).draw(n_rows, None, rng)
    return pd.DataFrame({item: drawn[item] for item in structure.items})


def unrooted(structure):
    """A structure without its root and the names of its latents."""
    name = {
        latent: (structure.states[latent], frozenset(set(structure.children[latent]) & set(structure.items)))
        for latent in structure.latents
    }
    links = {
        frozenset({name[latent], name[structure.parents[latent][0]]}) for latent in structure.latents[1:]
    }
    return len(name), set(name.values()), links


def recovery():
    for shared in (False, True):
        truth, found = three_latents(shared), 0
        for seed in range(10):
            table = draw(truth, 10_000, np.random.default_rng(seed))
            found += unrooted(lt.learn_structure(table, random_seed=seed).structure) == unrooted(truth)
        print(f"{'two shared items' if shared else 'tree'}: recovered in {found} of 10 seeds", flush=True)
    noise = [np.random.default_rng(seed).integers(3, size=(10_000, 9)) for seed in range(10)]
    empty = sum(lt.learn_structure(table, random_seed=1).structure.states == {"X1": 1} for table in noise)
    print(f"independent items: no latent structure in {empty} of 10 seeds")


def against_published(name):
    folder = SHARED_DATA / "structure"
    train, test = (pd.read_csv(folder / f"{name}_{part}.csv.gz") for part in ("train", "test"))
    peers = pd.read_csv(folder / "published_scores.csv", index_col=0).loc[name]
    best = peers[["lc_score", "bi_score", "east_score"]].max()
    print(
        f"{name}: best published {best}; BI {peers.bi_seconds} s, held out {peers.bi_test_loglik}; "
        f"EAST {peers.east_score}, {peers.east_seconds} s, held out {peers.east_test_loglik}"
    )
    for max_parents in (1, 2):
        cpu = time.process_time()
        fit, seconds = timed(lt.learn_structure, train, max_parents, random_seed=1)
        print(
            f"  max_parents={max_parents}: score {-fit.bic / 2:.1f} ({(best + fit.bic / 2) / best:+.2%}), "
            f"held out {fit.log_prob(test).sum():.1f}, {len(fit.structure.states)} latents, {seconds:.1f} s "
            f"({time.process_time() - cpu:.1f} s of CPU)",
            flush=True,
        )


def _measure(n_rows, n_items, max_parents):
    rng = np.random.default_rng(0)
    truth = random_tree(n_items, rng)
    table = draw(truth, n_rows, rng)
    warm_up()
    cpu = time.process_time()
    fit, seconds = timed(lt.learn_structure, table, max_parents, effort=1, random_seed=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return (
        f"{n_rows:,} x {n_items:,}, max_parents={max_parents}: {seconds:.1f} s "
        f"({time.process_time() - cpu:.1f} s of CPU), peak {peak:.0f} MiB, "
        f"{len(fit.structure.states)} latents for {len(truth.states)}"
    )


def scale():
    for n_rows, n_items in [(2000, 100), (20_000, 100), (2000, 1000)]:
        with get_context("spawn").Pool(1) as pool:
            print(pool.apply(_measure, (n_rows, n_items, 2)), flush=True)


def warm_up():
    lt.learn_structure(draw(three_latents(False), 200, np.random.default_rng(0)), effort=1, random_seed=1)


if __name__ == "__main__" and has_shared_data():
    print(f"{available_cores()} cores")
    warm_up()
    for part in sys.argv[1:] or ["recovery", *SETS, "scale"]:
        {"recovery": recovery, "scale": scale}.get(part, lambda name=part: against_published(name))()
