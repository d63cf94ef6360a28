"""Fit PARC (Bemporad, 2022) to the arrays in a file; print its seconds and its free-run error."""

import sys
import time

import numpy as np
from free_run import free_run_error
from pyparc.parc import PARC

data, regions = np.load(sys.argv[1]), int(sys.argv[2])
model = PARC(K=regions, alpha=1e-4, maxiter=15, verbose=0)
start = time.perf_counter()
model.fit(data["x"], data["y"], categorical=np.zeros(data["y"].shape[1], bool))
seconds = time.perf_counter() - start
print(seconds, free_run_error(lambda x: model.predict(x)[0], data["states"], data["inputs"]))
