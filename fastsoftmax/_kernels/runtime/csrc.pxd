# What csrc/ offers. The headers describe each item.
from libc.stdint cimport int32_t


cdef extern from "kernels.h" nogil:
    ctypedef enum fs_type:
        FS_FLOAT32, FS_FLOAT64, FS_FLOAT16, FS_BFLOAT16, FS_BOOL, FS_UINT8, FS_INT8, FS_UINT16
        FS_INT16, FS_UINT32, FS_INT32, FS_UINT64, FS_INT64, FS_BIG_ENDIAN

    ctypedef struct fs_matrix:
        char *data
        Py_ssize_t rows, cols, row_step, col_step
        fs_type type

    ctypedef struct fs_place:
        int32_t row, col

    ctypedef struct fs_ranking:
        fs_matrix top
        double growth
        void *margins
        void *limits

    ctypedef struct fs_sparse:
        const void *values
        const int32_t *columns
        const Py_ssize_t *starts

    ctypedef struct fs_selection:
        const Py_ssize_t *index
        Py_ssize_t first, count

    Py_ssize_t fs_selected(const fs_selection *rows, Py_ssize_t position)

    ctypedef struct fs_prefetch_hint:
        fs_matrix source
        fs_selection rows

    ctypedef struct fs_epilogue:
        double alpha, beta
        int relu
        const char *gate

    ctypedef enum fs_output:
        FS_SOFTMAX, FS_LOG_SOFTMAX, FS_LOGSUMEXP

    enum:
        FS_TOP, FS_LOG_TOTAL, FS_PEAK, FS_OTHERS, FS_SUMMARY_FIELDS

    ctypedef struct fs_dual_row:
        Py_ssize_t classes, label
        const void *scores
        void *logits
        void *excess
        void *change
        fs_matrix scratch
        int is_first, most_trials
        double stiffness, longest_rise, error, rounding

    ctypedef enum fs_optimizer:
        FS_SGD, FS_MOMENTUM, FS_ADAM

    ctypedef struct fs_rule:
        fs_optimizer optimizer
        double rate, beta_1, beta_2, epsilon

    ctypedef struct fs_kernels:
        int lanes
        void (*exp)(const void *x, void *out, Py_ssize_t count) noexcept nogil
        void (*log1p)(const void *x, void *out, Py_ssize_t count) noexcept nogil
        void (*softmax)(const fs_matrix *scores, const fs_matrix *out, fs_output output,
                        const void *weights, void *summary) noexcept nogil
        void (*outer)(const fs_matrix *a, const fs_matrix *b, const fs_matrix *c,
                      const fs_epilogue *epilogue, const fs_prefetch_hint *ahead) noexcept nogil
        void (*dots)(const fs_matrix *a, const fs_matrix *b, const fs_matrix *c,
                     const fs_epilogue *epilogue, const fs_prefetch_hint *ahead) noexcept nogil
        void (*sparse_gather)(const fs_sparse *x, const fs_selection *rows, const fs_matrix *dense,
                              const fs_matrix *out) noexcept nogil
        void (*sparse_scatter)(const fs_sparse *x, const fs_selection *rows,
                               const fs_matrix *factors, double alpha,
                               const fs_matrix *dense) noexcept nogil
        void (*load)(const fs_matrix *source, const fs_selection *rows, const void *shift,
                     const void *scale, const fs_matrix *out) noexcept nogil
        double (*dot)(const void *x, const void *y, Py_ssize_t count) noexcept nogil
        void (*axpy)(double alpha, const void *x, void *y, Py_ssize_t count) noexcept nogil
        void (*scale)(double alpha, void *x, Py_ssize_t count) noexcept nogil
        void (*curve)(const fs_matrix *p, const fs_matrix *a, const fs_matrix *u,
                      const fs_matrix *out) noexcept nogil
        void (*diagonal)(const fs_matrix *p, const fs_matrix *a, const void *weights,
                         const fs_matrix *out, void *traces) noexcept nogil
        double (*relative_changes)(const fs_matrix *p, const fs_matrix *u, const void *shares,
                                   double *least) noexcept nogil
        double (*settle)(const fs_dual_row *row) noexcept nogil
        void (*chosen_dots)(const void *x, const fs_matrix *dense, const int32_t *rows, int count,
                            double *dots) noexcept nogil
        void (*chosen_axpy)(const void *x, const fs_matrix *dense, const int32_t *rows, int count,
                            double *factors) noexcept nogil
        int (*all_finite)(const fs_matrix *x) noexcept nogil
        Py_ssize_t (*contenders)(const fs_matrix *x, const fs_ranking *ranking,
                                 fs_place *found) noexcept nogil
        void (*add_up)(const fs_matrix *first, Py_ssize_t gap, int count, int relu,
                       const fs_matrix *out) noexcept nogil
        void (*moments)(const fs_matrix *x, const void *weights,
                        const fs_matrix *moments) noexcept nogil
        void (*update)(const fs_rule *rule, const fs_matrix *gradient, const fs_matrix *decay,
                       const fs_matrix *weights, char *first, char *second) noexcept nogil

    ctypedef struct fs_isa:
        const char *name
        const fs_kernels *kernels[2]

    const fs_isa *fs_supported_isa(int rank)


cdef extern from "team.h" nogil:
    enum:
        FS_MAX_PARTS

    ctypedef void (*fs_task)(void *context, int part, int parts) noexcept nogil
    void fs_run(fs_task task, void *context, int parts)
    void fs_run_brief(fs_task task, void *context, int parts)
