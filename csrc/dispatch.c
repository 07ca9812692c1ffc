/* Finds the builds of kernels.c that this processor and operating system can run. */
#include "kernels.h"

extern const fs_kernels fs_baseline_32, fs_baseline_64;

#ifdef __x86_64__
extern const fs_kernels fs_avx2_32, fs_avx2_64, fs_avx512_32, fs_avx512_64;

static const fs_isa BUILDS[] = {
    {"avx512", {&fs_avx512_32, &fs_avx512_64}},
    {"avx2", {&fs_avx2_32, &fs_avx2_64}},
    {"sse2", {&fs_baseline_32, &fs_baseline_64}},
};

static int best_build(void) {
    /* Every processor with AVX2 also has F16C, which older compilers cannot ask for. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 2;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                   __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")
               ? 0
               : 1;
}
#else
#ifdef __aarch64__
static const fs_isa BUILDS[] = {{"neon", {&fs_baseline_32, &fs_baseline_64}}};
#else
static const fs_isa BUILDS[] = {{"generic", {&fs_baseline_32, &fs_baseline_64}}};
#endif

static int best_build(void) { return 0; }
#endif

const fs_isa *fs_supported_isa(int rank) {
    const size_t build = (size_t)(best_build() + rank);
    return build < sizeof BUILDS / sizeof *BUILDS ? &BUILDS[build] : NULL;
}
