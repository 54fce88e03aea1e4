"""Steps for a sweep that are derived from the graphs of a model's terms."""
