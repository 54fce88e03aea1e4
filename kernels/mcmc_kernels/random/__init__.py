"""Random streams and the variates drawn from them."""
