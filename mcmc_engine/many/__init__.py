"""One model over many data sets."""
