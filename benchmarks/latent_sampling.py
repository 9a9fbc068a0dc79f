"""Effective samples per second on election with 3 classes: fit.sample() against NUTS in plain PyMC.

Both sample the same posterior, on one core, with tuning counted and compiling left out. The measure is the
least bulk ESS over the class sizes. NUTS gets every help: a likelihood that is one matrix product, and a
start at the maximum likelihood tables, which spares it both the search and label switching.
"""

import argparse
import time

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import latentia as lt


def plain_mixture(fit):
    codes, classes = fit.data.codes, fit.structure.states["class"]
    one_hot = (codes[:, :, None] == np.arange(4)).reshape(len(codes), -1).astype(float)
    with pm.Model() as model:
        sizes = pm.Dirichlet("sizes", np.ones(classes))
        tables = pm.Dirichlet("tables", np.ones((classes, codes.shape[1], 4)))
        joint = pt.log(sizes) + one_hot @ pt.log(tables).reshape((classes, -1)).T
        pm.Potential("y", pt.logsumexp(joint, axis=1).sum())
    start = np.stack([fit.tables[item] for item in fit.data.columns], axis=1)
    return model, {"sizes": fit.tables["class"], "tables": 0.99 * start + 0.01 / 4}


def nuts(fit, chains, seed):
    model, start = plain_mixture(fit)
    clock = []
    idata = pm.sample(
        model=model,
        chains=chains,
        cores=1,
        initvals=start,
        init="adapt_diag",
        random_seed=seed,
        quiet=True,
        compute_convergence_checks=False,
        callback=lambda trace, draw: clock.append(time.process_time()),
    )
    return idata["posterior"].to_dataset(), clock[-1] - clock[0]


def ours(fit, chains, seed):
    fit.sample(draws=10, chains=1, progressbar=False)
    start = time.process_time()
    idata = fit.sample(chains=chains, cores=1, random_seed=seed, progressbar=False)
    return idata["posterior"].to_dataset(), time.process_time() - start


def report(name, sizes, seconds):
    ess = float(az.ess(sizes.to_dataset(name="sizes"))["sizes"].min())
    means, deviations = (values(["chain", "draw"]).to_numpy().round(4) for values in (sizes.mean, sizes.std))
    print(f"{name:14}ESS {ess:.0f} in {seconds:.1f} s = {ess / seconds:.0f}/s; sizes {means} +- {deviations}")
    return ess / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    fit = lt.fit_latent_class(
        lt.datasets.election().iloc[:, :12], classes=3, random_seed=1, progressbar=False
    )
    theirs, seconds = nuts(fit, options.chains, options.seed)
    slow = report("NUTS", theirs["sizes"], seconds)
    posterior, seconds = ours(fit, options.chains, options.seed)
    fast = report("fit.sample()", posterior["class_size"], seconds)
    print(f"ratio {fast / slow:.1f}")
    tables = np.stack([posterior[f"p_{item}"].mean(["chain", "draw"]) for item in fit.data.columns], axis=1)
    gap = np.abs(tables - theirs["tables"].mean(["chain", "draw"]).to_numpy()).max()
    print(f"largest difference between the posterior means of the {tables.size} probabilities: {gap:.4f}")


if __name__ == "__main__":
    main()
