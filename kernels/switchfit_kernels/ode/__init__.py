"""Kernels of the stages that every continuous-time method shares."""
