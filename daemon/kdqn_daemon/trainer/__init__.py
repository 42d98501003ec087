"""The process that trains and judges a candidate model."""
