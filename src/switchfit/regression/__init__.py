"""Flagged and guarded linear regression."""
