"""The small terms of a dense Newton step and its proof. In NumPy, their calls would cost a small
fit more than its arithmetic.

The unknowns of a system are the coefficients' differences from a `reference` class, by class and
then by input. With one output, they are its coefficients.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt

cnp.import_array()


cdef cnp.ndarray packed(array, int dimensions):
    return cnp.PyArray_FROMANY(array, cnp.NPY_FLOAT64, dimensions, dimensions,
                               cnp.NPY_ARRAY_IN_ARRAY)


cdef double *values(cnp.ndarray array, Py_ssize_t size) except? NULL:
    """Of an array that is packed or new."""
    if cnp.PyArray_SIZE(array) != size:
        raise ValueError("The arrays do not fit each other.")
    return <double *>array.data


cdef cnp.ndarray zeros(Py_ssize_t rows, Py_ssize_t cols=-1):
    cdef cnp.npy_intp[2] shape = [rows, cols]
    return cnp.PyArray_ZEROS(1 if cols < 0 else 2, shape, cnp.NPY_FLOAT64, 0)


def squares_over(excess, strengths, double unheld):
    """sum(excess^2 / strengths) over the positive entries. One without strength adds `unheld`."""
    cdef cnp.ndarray first = packed(excess, 1), second = packed(strengths, 1)
    cdef double *x = <double *>first.data
    cdef double *l2 = values(second, first.shape[0])
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(first.shape[0]):
        if not x[j] <= 0:
            total += x[j] * (x[j] / l2[j]) if l2[j] else unheld
    return total


def ratios(squares, strengths):
    """squares / strengths, and inf where there is no strength."""
    cdef cnp.ndarray result = cnp.PyArray_Copy(packed(squares, 1)), second = packed(strengths, 1)
    cdef double *out = <double *>result.data
    cdef double *l2 = values(second, result.shape[0])
    cdef Py_ssize_t j
    for j in range(result.shape[0]):
        out[j] = out[j] / l2[j] if l2[j] > 0 else INFINITY
    return result


def ridge_matrix(strengths, Py_ssize_t classes):
    """The Hessian of the L2 penalty in the unknowns."""
    cdef cnp.ndarray given = packed(strengths, 1)
    cdef Py_ssize_t inputs = given.shape[0], size = inputs * (classes - 1), j, k, other
    cdef cnp.ndarray matrix = zeros(size, size)
    cdef double *out = <double *>matrix.data
    cdef double *l2 = <double *>given.data
    cdef double mean = 1.0 / classes if classes > 2 else 0
    for k in range(classes - 1):
        for j in range(inputs):
            for other in range(classes - 1):
                out[(k * inputs + j) * size + other * inputs + j] = l2[j] * ((k == other) - mean)
    return matrix


cdef inline Py_ssize_t output_of(Py_ssize_t k, Py_ssize_t outputs, Py_ssize_t reference) noexcept:
    return k + (outputs > 1 and k >= reference)


def side_of(gradient, Py_ssize_t reference):
    """Minus the gradient in the unknowns."""
    cdef cnp.ndarray given = packed(gradient, 2)
    cdef Py_ssize_t inputs = given.shape[0], outputs = given.shape[1], j, k
    cdef Py_ssize_t others = outputs - (outputs > 1)
    cdef cnp.ndarray side = zeros(inputs * others)
    cdef double *out = <double *>side.data
    cdef double *slopes = <double *>given.data
    for k in range(others):
        for j in range(inputs):
            out[k * inputs + j] = -slopes[j * outputs + output_of(k, outputs, reference)]
    return side


def direction_of(solution, Py_ssize_t classes, Py_ssize_t reference):
    """The coefficients of these unknowns, which are centred unless there is one output."""
    if classes < 2:
        raise ValueError("A system needs two classes.")
    cdef cnp.ndarray given = packed(solution, 1)
    cdef Py_ssize_t inputs = given.shape[0] // (classes - 1), j, k
    cdef Py_ssize_t outputs = classes if classes > 2 else 1
    cdef cnp.ndarray direction = zeros(inputs, outputs)
    cdef double *unknowns = values(given, inputs * (classes - 1))
    cdef double *out = <double *>direction.data
    cdef double total
    for j in range(inputs):
        total = 0
        for k in range(classes - 1):
            out[output_of(k, outputs, reference)] = unknowns[k * inputs + j]
            total += unknowns[k * inputs + j]
        for k in range(outputs if outputs > 1 else 0):
            out[k] -= total / classes
        out += outputs
    return direction


def balanced(gradient, Py_ssize_t reference):
    """With the reference's entry of each row set to minus the sum of the others."""
    cdef cnp.ndarray result = cnp.PyArray_Copy(packed(gradient, 2))
    cdef Py_ssize_t outputs = result.shape[1], _, k
    cdef double *row = <double *>result.data
    cdef double total
    if not 0 <= reference < outputs:
        raise ValueError("The reference is not one of the outputs.")
    for _ in range(result.shape[0]):
        total = 0
        for k in range(outputs):
            total += row[k] if k != reference else 0
        row[reference] = -total
        row += outputs
    return result


def uncancelled(gradient, direction, strengths, slack, double allowance):
    """gradient + strengths * direction, or None if each entry is well within its input's `slack`
    or has a square well within `allowance` times its strength."""
    cdef cnp.ndarray rest = cnp.PyArray_Copy(packed(gradient, 2)), step = packed(direction, 2)
    cdef cnp.ndarray first = packed(strengths, 1), second = packed(slack, 1)
    cdef Py_ssize_t inputs = rest.shape[0], outputs = rest.shape[1], j, k
    cdef double *out = <double *>rest.data
    cdef double *moves = values(step, inputs * outputs)
    cdef double *l2 = values(first, inputs)
    cdef double *room = values(second, inputs)
    cdef double tolerated
    cdef bint cancels = allowance < INFINITY
    for j in range(inputs):
        tolerated = max(room[j], sqrt(l2[j] * allowance)) / 4
        for k in range(j * outputs, (j + 1) * outputs):
            out[k] += l2[j] * moves[k]
            cancels = cancels and fabs(out[k]) <= tolerated
    return None if cancels else rest


cdef inline double size_of_terms(double square, double extent, double loss) noexcept nogil:
    """A bound on the sum of the sizes of an input's terms in the gradient, given its mean square
    and its largest size. A row's residual has a squared length, and a sum of sizes, of at most
    twice its loss."""
    return min(sqrt(2 * loss * square), 2 * loss * extent)


def gradient_sizes(squares, extents, double loss):
    """That bound for each input."""
    cdef cnp.ndarray first = packed(squares, 1), second = packed(extents, 1)
    cdef cnp.ndarray sizes = zeros(first.shape[0])
    cdef double *extent = values(second, first.shape[0])
    cdef Py_ssize_t j
    for j in range(first.shape[0]):
        (<double *>sizes.data)[j] = size_of_terms((<double *>first.data)[j], extent[j], loss)
    return sizes


def score_sizes(squares, extents, double loss, coef):
    """The sum of those bounds, each times the length of its input's row of `coef`."""
    cdef cnp.ndarray first = packed(squares, 1), second = packed(extents, 1), rows = packed(coef, 2)
    cdef Py_ssize_t inputs = first.shape[0], outputs = rows.shape[1], j, k
    cdef double *extent = values(second, inputs)
    cdef double *row = values(rows, max(inputs, rows.shape[0]) * outputs)
    cdef double total = 0, length
    for j in range(inputs):
        length = 0
        for k in range(j * outputs, (j + 1) * outputs):
            length += row[k] * row[k]
        if length:
            total += sqrt(length) * size_of_terms((<double *>first.data)[j], extent[j], loss)
    return total
