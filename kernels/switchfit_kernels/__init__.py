"""Numba kernels for switchfit: arrays and scalars in, arrays out. Not a public interface."""
