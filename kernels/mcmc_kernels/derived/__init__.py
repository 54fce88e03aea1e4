"""Steps that the engine derives from a density. Generated code works out each conditional, and these draw from it."""
