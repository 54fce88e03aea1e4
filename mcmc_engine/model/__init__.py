"""Models, and the compilers that turn their functions into routines."""
