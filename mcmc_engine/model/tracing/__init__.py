"""The first route: run a function on symbolic arrays, then fold, differentiate and compile the graph that results.

recording  array, functions, linalg, dispatch, sandbox, paths
the graph  graph, operations, build, evaluation, recurrence
rewriting  folding, rows, squares, gradient, expansion
code       schedule, memory, source, lowering, machine
"""
