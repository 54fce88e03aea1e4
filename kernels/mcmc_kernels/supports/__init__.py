"""The arithmetic of each kind of support, which `transforms.py` applies to a block. `u` is the position of `x`."""
