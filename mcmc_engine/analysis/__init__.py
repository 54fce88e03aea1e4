"""What is done with a model and its draws: predictions, likelihoods, checks and benchmarks."""
