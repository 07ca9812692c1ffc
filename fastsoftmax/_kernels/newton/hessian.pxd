from ..losses.passes cimport Job, LinearPass
from ..runtime.csrc cimport fs_matrix


cdef struct RowFactors:
    # A row's Hessian in its scores is (I - p 1') diag(a) (I - 1 p').
    Job *job
    fs_matrix p, a
    fs_matrix given        # probabilities, if they are not those of the scores
    const double *factors  # of each row's weight
    double smoothing
    bint convex
    double *row_curvature
    fs_matrix class_curvature  # a row for each thread
    fs_matrix block_sums       # the same, of its last block
    fs_matrix diagonals


cdef class Hessian(LinearPass):
    cdef RowFactors factors
    cdef readonly object row_curvature, class_curvature
