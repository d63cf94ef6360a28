"""Kernels of InferByMerge and InferByPWA (Jin, An, Zhan, Zhan and Zhang)."""
