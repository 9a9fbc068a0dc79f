"""How long each long call takes to stop after Ctrl-C, on large tables: python -m benchmarks.interrupts [NAME...]"""

import os
import signal
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import latentia as lt
from latentia.studies.latent_evidence import latent_evidence

DELAYS = (0.7, 2.5, 6.0)


def planted(n, m):
    rng = np.random.default_rng(1)
    codes = rng.integers(3, size=(n, m), dtype=np.int8)
    codes[: n // 5, : m // 4] *= rng.random((n // 5, m // 4)) < 0.2
    return codes


def long_calls(folder):
    """For each name, a function of a table's shape that prepares the call, and the large shape."""

    def on_table(analysis, /, **options):
        def prepare(shape):
            table = planted(*shape)
            return lambda: analysis(table, random_seed=1, **options)

        return prepare

    def on_fit(analysis):
        def prepare(shape):
            fit = lt.fit_latent_class(planted(*shape), 3, restarts=1, tol=100, random_seed=1)
            return lambda: analysis(fit)

        return prepare

    def read(shape):
        line = ",".join(f"{n}.5" for n in range(shape[1])) + "\n"
        (path := folder / "table.csv").write_text(line.replace(".5", "x") + line * shape[0])
        return lambda: lt.read_table(path)

    def save(shape):
        fit = lt.fit_latent_class(lt.datasets.values(), 2, restarts=1)
        fit = replace(fit, data=replace(fit.data, codes=planted(*shape)))
        return lambda: (fit.save(folder / "result.nc"), lt.load(folder / "result.nc"))

    return {
        "find-tall": (on_table(lt.find_biclusters), (200_000, 100)),
        "find-wide": (on_table(lt.find_biclusters), (500, 20_000)),
        "find-normal": (on_table(lt.find_biclusters, likelihood="normal"), (20_000, 500)),
        "joint": (on_table(lt.fit_biclusters), (10_000, 500)),
        "classes": (on_table(lt.fit_latent_class, classes=10), (500_000, 50)),
        "structure-tall": (on_table(lt.learn_structure), (100_000, 40)),
        "structure-wide": (on_table(lt.learn_structure), (200, 2000)),
        "sample": (on_fit(lambda fit: fit.sample(50, tune=50, log_likelihood=False)), (200_000, 30)),
        "evidence": (on_fit(latent_evidence), (50_000, 30)),
        "permutations": (on_table(lt.permutation_test, permutations=9), (10_000, 200)),
        "folds": (on_table(lt.cross_validate, analysis=lt.learn_structure, folds=2), (20_000, 40)),
        "comparison": (on_table(lt.compare_classes, classes=[2, 3]), (20_000, 20)),
        "read": (read, (50_000, 1000)),
        "save": (save, (100_000, 1000)),
    }


def lag(call, delay):
    """Seconds from Ctrl-C to the end of the call and of its threads; None if it had ended before."""
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    due = time.monotonic() + delay
    try:
        timer.start()
        call()
        timer.cancel()
    except KeyboardInterrupt:
        pass
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()
    return late if (late := time.monotonic() - due) > 0 else None


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        calls = long_calls(Path(folder))
        for name in sys.argv[1:] or calls:
            prepare, shape = calls[name]
            prepare((60, 12))()
            call = prepare(shape)
            lags = ["done" if (late := lag(call, delay)) is None else f"{late:.2f} s" for delay in DELAYS]
            print(f"{name:15} {shape[0]:>7,} x {shape[1]:<6,}", *lags, sep="  ", flush=True)


if __name__ == "__main__":
    main()
