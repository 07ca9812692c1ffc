/* One table of kernels, named FS_TABLE, for floats of FS_BITS and the compiler's target.
 * A universal macOS build compiles it for Arm too, where an x86 table is left out. */
#if defined(__x86_64__) || !defined(FS_X86_ONLY)
#include "ascent.h"
#include "curvature.h"
#include "scan.h"
#include "softmax.h"
#include "sparse.h"
#include "sweeps.h"
#include "tiles.h"

const fs_kernels FS_TABLE = {
    .lanes = LANES,
    .exp = exp_array,
    .log1p = log1p_array,
    .softmax = softmax,
    .curve = curve,
    .diagonal = diagonal,
    .relative_changes = relative_changes,
    .settle = settle,
    .outer = outer,
    .dots = dots,
    .sparse_gather = sparse_gather,
    .sparse_scatter = sparse_scatter,
    .chosen_dots = chosen_dots,
    .chosen_axpy = chosen_axpy,
    .load = load_rows,
    .dot = dot,
    .axpy = axpy,
    .scale = scale,
    .all_finite = all_finite,
    .contenders = contenders,
    .add_up = add_up,
    .moments = moments,
    .update = update,
};
#endif
