"""Carrying out a plan on Dask distributed."""
