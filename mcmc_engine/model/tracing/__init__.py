"""The first route: run a function on symbolic arrays, then fold, differentiate and compile the graph that results.

docs/compiling.md says which file serves which stage.
"""
