# With many classes, a row's head is its label and its few likeliest rivals. The rest is its tail.
from libc.stdint cimport int32_t

from ..data.rows cimport Block
from ..runtime.csrc cimport fs_matrix
from .loss cimport TargetView, Workspace


cdef enum:
    HEAD = 8


cdef struct Heads:
    # HEAD entries for each row. The label comes first, and unused ones last, with no probability.
    int32_t *classes
    float *probabilities
    float *tails  # each row's other probabilities, summed
    float floor   # the probability that any rival but the first must pass


cdef void keep_heads(const TargetView *target, const Block *block, const Workspace *work,
                     Heads heads, Py_ssize_t position, fs_matrix total) noexcept nogil
