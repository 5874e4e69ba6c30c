"""The peer's side of bench/tables.cc.

Usage: tables.py make numbers|mixed|narrow|scripts|integers ROWS FILE
       tables.py FILE COPY
"""

import json
import sys
import time

import numpy as np
import pandas as pd


def make(kind: str, rows: int, path: str) -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"x{i}": rng.normal(0, 100, rows).round(2 * i) for i in range(8)})
    if kind == "narrow":  # Four times as many rows, for a file of about the same size.
        table = pd.DataFrame({"i": range(4 * rows), "x": rng.normal(0, 100, 4 * rows).round(4)})
    if kind == "integers":
        table = pd.DataFrame(
            {f"x{top}": rng.integers(0, top, 7 * rows) for top in (5, 10**4, 10**5)}
        )
    if kind == "scripts":
        table = pd.DataFrame({"x": rng.integers(0, 10**6, 3 * rows)})
        table["day"] = rng.choice(pd.date_range("2020-01-01", periods=900).astype(str), len(table))
        table["city"] = rng.choice(["Москва", "東京", "Αθήνα", "Санкт-Петербург"], len(table))
    if kind in ("mixed", "narrow"):
        table["city"] = rng.choice(["Oslo", "Rome", "Washington, D.C.", "Łódź"], len(table))
    if kind == "mixed":
        table["code"] = [f"id-{i}" for i in range(rows)]
    table.to_csv(path, index=False)


def measure(path: str, copy: str) -> None:
    start = time.perf_counter()
    table = pd.read_csv(path)
    loaded = time.perf_counter()
    table.to_csv(copy, index=False)
    load, save = 1e3 * (loaded - start), 1e3 * (time.perf_counter() - loaded)
    total = float(table.select_dtypes("number").to_numpy().sum())
    print(json.dumps({"load": [load], "save": [save], "sum": [total]}))


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(sys.argv[2], int(sys.argv[3]), sys.argv[4])
    else:
        measure(sys.argv[1], sys.argv[2])
