"""Resamples of a data set, and the summaries of them that have fast kernels."""
