"""Builds the compiled modules. All other settings are in pyproject.toml."""

import os
import runpy
import shlex
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# No -march=native and no -ffast-math: a wheel must run anywhere and keep NaN and infinity.
FLAGS = ["-std=gnu11", "-O2", "-g0", "-ftree-vectorize", "-ffp-contract=fast", "-fno-math-errno"]
FLAGS += ["-fno-trapping-math"]  # as in Clang. Without it, GCC leaves branches in loops that clip
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
X86_FLAGS = {"avx2": AVX2, "avx512": AVX2 + [f"-mavx512{x}" for x in ("f", "dq", "bw", "vl")]}
JOBS = min(os.cpu_count() or 1, 8)
RUNTIME = "fastsoftmax._kernels.runtime.native"
IS_WINDOWS = sys.platform == "win32"
WINDOWS_TARGETS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu"}


def kernel_builds(probe: bytes) -> dict[str, list[str]]:
    """The name and flags of each table of kernels, given csrc/target.c as compiled."""
    isas: dict[str, list[str]] = {"baseline": []}
    if b"fs_targets_x86_64" in probe:
        # A universal build for macOS compiles each file for both processors at once.
        prefix = ["-Xarch_x86_64"] if b"fs_targets_another" in probe else []
        for isa, flags in X86_FLAGS.items():
            isas[isa] = ["-DFS_X86_ONLY", *(word for flag in flags for word in (*prefix, flag))]
    return {
        f"fs_{isa}_{bits}": [f"-DFS_TABLE=fs_{isa}_{bits}", f"-DFS_BITS={bits}", *flags]
        for isa, flags in isas.items()
        for bits in (32, 64)
    }


def windows_clang() -> list[str]:
    """MSVC has no vector extensions, and MinGW's GCC misaligns AVX values on the stack. The
    ziglang package is a whole Clang, with Windows's headers and libraries."""
    platform = sysconfig.get_platform()
    if platform not in WINDOWS_TARGETS:
        sys.exit(f"fastsoftmax needs a 64-bit Python, and this one is for {platform}.")
    if command := os.environ.get("FASTSOFTMAX_ZIG"):
        zig = shlex.split(command)
    else:
        import ziglang

        zig = [str(Path(ziglang.__file__).with_name("zig.exe"))]
    return [*zig, "cc", "-target", WINDOWS_TARGETS[platform]]


class BuildWithKernels(build_ext):
    """Links one build of csrc/kernels.c per instruction set and float type into the runtime."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = JOBS

    def build_extensions(self) -> None:
        if IS_WINDOWS:
            self.use_clang_on_windows()
        builds = kernel_builds(Path(self.compile_c("target", "target", [])).read_bytes())
        runtime = next(extension for extension in self.extensions if extension.name == RUNTIME)
        with ThreadPoolExecutor(JOBS) as pool:
            tables = [pool.submit(self.compile_c, "kernels", *build) for build in builds.items()]
        runtime.extra_objects = [table.result() for table in tables]
        super().build_extensions()
        checkout = runpy.run_path("fastsoftmax/_kernels/checkout.py")
        stamp = Path(self.build_lib, checkout["FINGERPRINT_FILE"])
        stamp.write_text(checkout["fingerprint"](Path()), encoding="ascii")

    def use_clang_on_windows(self) -> None:
        from distutils.unixccompiler import UnixCCompiler

        msvc, clang = self.compiler, windows_clang()
        self.compiler = UnixCCompiler()
        # Python's headers define MS_WIN64 for MSVC alone. The linker would put an import library
        # beside each module, and so into the wheel.
        unused = Path(self.build_temp, "unused.lib")
        self.compiler.set_executables(
            compiler_so=[*clang, "-DMS_WIN64=", "-DNDEBUG", "-fwrapv"],
            linker_so=[*clang, "-shared", "-O2", "-s", f"-Wl,--out-implib,{unused}"],
        )
        self.compiler.macros = msvc.macros
        self.compiler.set_include_dirs(self.include_dirs)
        self.compiler.set_library_dirs(list(filter(os.path.isdir, self.library_dirs)))

    def compile_c(self, name: str, folder: str, flags: list[str]) -> str:
        folder = os.path.join(self.build_temp, folder)
        return self.compiler.compile([f"csrc/{name}.c"], folder, extra_postargs=FLAGS + flags)[0]


def extension_of(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    is_runtime = name == RUNTIME
    native = Path("csrc").glob("*.[ch]" if is_runtime else "kernels.h")
    threads = [] if IS_WINDOWS else ["-pthread"]
    return Extension(
        name,
        [str(source), *(["csrc/dispatch.c", "csrc/team.c"] if is_runtime else [])],
        include_dirs=["csrc", numpy.get_include()],
        depends=sorted(map(str, native)),
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=[*FLAGS, *threads, "-Wno-unused-function"],
        extra_link_args=threads,
    )


if __name__ == "__main__":
    setup(
        cmdclass={"build_ext": BuildWithKernels},
        ext_modules=cythonize(
            [
                extension_of(source)
                for source in sorted(Path("fastsoftmax/_kernels").rglob("*.pyx"))
            ],
            build_dir="build/cython",
            compiler_directives={
                "language_level": 3,
                "boundscheck": False,
                "wraparound": False,
                "cdivision": True,
                "auto_pickle": False,
                "freethreading_compatible": True,
            },
        ),
    )
