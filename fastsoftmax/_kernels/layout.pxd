from .runtime cimport Arena
from .step cimport Network


cdef void lay_out(Network *network, Arena arena, list layers, Py_ssize_t batch_size,
                  object n_threads) except *
cdef void exchange(Network *network, list layers, bint outwards) except *
