from libc.stdint cimport int32_t

from ..runtime.csrc cimport fs_matrix, fs_place, fs_ranking, fs_selection
from ..data.rows cimport Source
from ..runtime.native cimport Arena
from .packing cimport Neighbours


cdef struct Candidate:
    double score  # q·x - |x|²/2 as estimated, or NaN once the true distance has been compared
    Py_ssize_t row


cdef struct Shortlist:
    # The rows that may be among one query's nearest.
    Candidate *candidates
    Py_ssize_t count


cdef struct Search:
    # One thread's room to search for a block of queries.
    const Source *examples  # standardised by their shift and scale
    const float *half_norms
    Py_ssize_t wanted, capacity
    double rounding         # an estimate's error, as a share of the squared lengths behind it
    const Source *asked     # the queries, which are sparse if the examples are
    fs_selection block      # those in hand
    fs_matrix queries       # dense ones, in the user's units
    double *lengths         # squared, of the standardised queries
    fs_matrix panel         # the standardised queries as float32 columns, above a row of -1
    fs_matrix staged        # standardised rows in the examples' type
    fs_matrix chunk         # the same in float32, beside their half norms
    float *values           # the chunk as CSR, if that is worth it; else NULL
    int32_t *columns
    Py_ssize_t *starts
    fs_matrix scores
    fs_ranking ranking      # its limits are the lowest scores that may still be among the nearest
    fs_place *found
    Shortlist *shortlists
    Py_ssize_t *index       # one shortlist's rows
    fs_matrix packed        # sparse `Neighbours`
    int32_t *places         # for each feature, one more than its column there; zero between uses


cdef Search new_search(Arena arena, const Source *examples, const float *half_norms,
                       double density, Py_ssize_t wanted, Py_ssize_t queries) except *
cdef void set_queries(Search *search, const Source *queries, fs_selection rows) noexcept nogil
cdef Neighbours neighbours_of(Search *search, Py_ssize_t query) noexcept nogil
cdef void rank_chunk(Search *search, fs_selection rows, fs_selection next_rows) noexcept nogil
cdef void list_nearest(Search *search, fs_selection rows, Py_ssize_t query) noexcept nogil
cdef void search_among(Search *search, fs_selection rows) noexcept nogil
cdef void read_relative(const Source *source, fs_matrix stored, fs_selection rows,
                        const char *origin, fs_matrix out) noexcept nogil
