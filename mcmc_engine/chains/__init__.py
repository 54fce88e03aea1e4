"""Runs chains, decides when to stop, and packs the draws for ArviZ."""
