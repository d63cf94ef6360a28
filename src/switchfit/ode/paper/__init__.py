"""The stages that InferByMerge and InferByPWA share."""
