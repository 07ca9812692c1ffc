"""Typed Cython over BLAS and csrc/. Nothing here holds the GIL while it computes."""

import os
import sys

# A source checkout has no compiled modules, yet it shadows the installed copy that has them.
__path__ += [os.path.join(entry, *__name__.split(".")) for entry in sys.path if entry]
