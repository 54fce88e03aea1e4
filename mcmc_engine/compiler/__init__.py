"""Turns any function into machine code. It knows nothing of models. docs/compiling.md describes the stages."""
