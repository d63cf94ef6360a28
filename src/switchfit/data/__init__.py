"""From what users bring to trajectories that the estimators can read."""
