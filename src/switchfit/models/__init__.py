"""Immutable models that predict, simulate, print, save and export."""
