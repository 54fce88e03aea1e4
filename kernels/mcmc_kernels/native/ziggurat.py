"""NumPy's tables for the ziggurat method, which Numba keeps a copy of.

Each layer has a width, a height, and an inner bound under which a point lies wholly below the curve. The edge is where
the tail begins.
"""

import numpy as np
from numba.np.random import _constants

NORMAL_WIDTH = _constants.wi_double
NORMAL_HEIGHT = _constants.fi_double
NORMAL_INNER = _constants.ki_double.astype(np.int64)
NORMAL_EDGE = _constants.ziggurat_nor_r
NORMAL_EDGE_INVERSE = _constants.ziggurat_nor_inv_r

EXPONENTIAL_WIDTH = _constants.we_double
EXPONENTIAL_HEIGHT = _constants.fe_double
EXPONENTIAL_INNER = _constants.ke_double.astype(np.int64)
EXPONENTIAL_EDGE = _constants.ziggurat_exp_r
