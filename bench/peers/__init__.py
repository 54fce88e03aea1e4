"""The benchmark models in the peers' own languages, written as their experts would."""
