"""A run on disk: its format, its identity, and what earlier releases wrote."""
