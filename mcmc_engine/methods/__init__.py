"""One settings class for each transition kernel."""
