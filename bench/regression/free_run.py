"""Score a one-step predictor by a free run. PARC's environment imports this too."""

import numpy as np

STEPS = 30


def free_run_error(predict, states, inputs):
    """The rms error over runs (runs, samples, columns), in each state's standard deviations."""
    made = np.array(states[:, : STEPS + 1])
    for step in range(STEPS):
        made[:, step + 1] = predict(np.hstack([made[:, step], inputs[:, step]]))
    errors = (made - states[:, : STEPS + 1])[:, 1:] / states.std(axis=(0, 1))
    return float(np.sqrt(np.mean(errors**2)))
