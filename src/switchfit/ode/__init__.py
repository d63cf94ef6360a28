"""Identification in continuous time, one stage a file."""
