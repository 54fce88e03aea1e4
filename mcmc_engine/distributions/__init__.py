"""One record for each family of distributions, and the `logpdf` and `rng` that come from them."""
