"""A user's function as Python has it: what it refers to, what it returns, and the request to compile it."""
