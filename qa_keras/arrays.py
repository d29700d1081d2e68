"""Type aliases for the arrays that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Ints = NDArray[np.integer[Any]]
type Floats = NDArray[np.floating[Any]]
type Bools = NDArray[np.bool_]
type Arrays = dict[str, NDArray[Any]]
type Tensor = Any  # A tensor of the active Keras backend.

# The logit of a masked position. It is finite, so that sums of several are finite too.
MASKED_LOGIT = -1e9
