"""One analysis of radon, with correlated intercepts and slopes for each county, as a user of each library writes it."""
