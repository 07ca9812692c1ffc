# With many classes, a row's head is its label, its likeliest rivals and one link to another class.
# The rest is its tail.
from libc.stdint cimport int32_t

from ..data.rows cimport Block
from ..runtime.csrc cimport fs_matrix
from .loss cimport TargetView, Workspace


cdef enum:
    HEAD = 24


cdef struct Heads:
    # HEAD entries for each row. The label comes first, and unused ones last, with no probability.
    int32_t *classes
    float *probabilities
    float *tails  # each row's other probabilities, summed
    float floor   # the probability that a rival must pass


cdef void keep_heads(const TargetView *target, const Block *block, const Workspace *work,
                     Heads heads, Py_ssize_t position, fs_matrix total) noexcept nogil
