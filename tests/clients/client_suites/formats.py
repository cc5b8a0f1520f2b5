"""The parallel tests of HDF5 and PnetCDF, compiled against their prebuilt libraries."""

from pathlib import Path

from mpich_suite.build import automake_rules
from mpich_suite.source import call

from . import packages
from .bench import SECONDS, Bench
from .python import conda_forge

HDF5_RANKS = 6
PNETCDF_RANKS = 4
PNETCDF_FOLDERS = ("testcases", "nonblocking", "cdf_format", "header")
# These tests read what is named here, in their own folder. The others write a file.
PNETCDF_INPUTS = {"test_inq_format": ".", "tst_corrupt": ".", "tst_open_cdf5": "bad_begin.nc5"}


def hdf5(bench: Bench, abi: str = "mpich") -> None:
    """Debian's build. The tests use internals, which only its static library shows."""
    binaries = (f"libhdf5-{abi}-dev", "libaec-dev", "libsz2", "libaec0", "libcurl4", "libssl3")
    root = packages.debian(bench.cache / ("hdf5" if abi == "mpich" else f"hdf5-{abi}"), "hdf5", *binaries)
    source, built, libraries = root / "source", root / "built", next(root.glob("usr/lib/*-linux-*"))
    (source / "test/H5srcdir_str.h").write_text('static const char *config_srcdir = ".";\n')
    headers = (root / "usr/include/hdf5" / abi, root / "usr/include", source / "src", source / "test")
    flags = [f"-I{it}" for it in headers]
    # As the library was compiled: NDEBUG changes the layout of structures that the tests look into.
    flags += ["-D_GNU_SOURCE", "-DNDEBUG"]
    harness = [
        bench.compile(built / f"{name}.o", "-c", *flags, source / f"test/{name}.c", abi=abi)
        for name in ("h5test", "testframe", "cache_common")
    ]
    call(["ar", "rcs", "harness.a", *harness], built)
    needs = [f"-l:lib{name}" for name in ("sz.so.2", "curl.so.4", "crypto.so.3", "z.so.1")]
    linking: list[str | Path] = [built / "harness.a", libraries / f"libhdf5_{abi}.a", f"-L{libraries}", *needs]
    rules = automake_rules(source / "testpar")
    variables = {"LD_LIBRARY_PATH": str(libraries), "HDF5TestExpress": "3", "HDF5_ALARM_SECONDS": str(SECONDS)}

    def job(name: str) -> list[str | Path]:
        inputs = [source / "testpar" / it for it in rules.get(f"{name}_SOURCES", [f"{name}.c"])]
        program = bench.compile(built / name, *flags, *inputs, *linking, f"-Wl,-rpath-link,{libraries}", abi=abi)
        # One test starts itself again, from the working directory.
        (Path(bench.scratch.name) / name).symlink_to(program)
        # Its ranks race to create a file with plain `open`, which MooseFS refuses to some of them.
        left_out = ["-x", "nocolcause"] if name == "testphdf5" and "-hosts" in bench.launcher_options else []
        return bench.mpiexec(HDF5_RANKS, program, *left_out)

    for name in rules["TEST_PROG_PARA"]:
        if bench.wants(f"hdf5/{name}"):
            bench.check(f"hdf5/{name}", job(name), **variables)
    if bench.wants("hdf5/t_pflush"):
        # The first leaves without finalizing, on purpose, and the second reads what it flushed.
        bench.run(job("t_pflush1"), **variables)
        bench.check("hdf5/t_pflush", job("t_pflush2"), **variables)
    if abi == "mpich" and bench.wants("hdf5/h5perf"):
        sizes = ["-A", "phdf5,mpiio", "-C", "-e", "1M", "-p", "4", "-P", "4"]
        bench.check("hdf5/h5perf", bench.mpiexec(4, conda_forge(bench) / "bin/h5perf", *sizes))


def pnetcdf(bench: Bench) -> None:
    """conda-forge's library under the C tests of Debian's source, and its validator."""
    env, root = conda_forge(bench), packages.debian(bench.cache / "pnetcdf", "pnetcdf")
    tests, built = root / "source/test", root / "built"
    flags = [f"-I{env}/include", f"-I{tests}/common", f"-I{root}/source/src/include", "-pthread"]
    flags += ["-include", "nctypes.h"]
    linking: list[str | Path] = [env / "lib/libpnetcdf.so", f"-Wl,-rpath,{env}/lib", "-Wl,--allow-shlib-undefined"]
    harness = bench.compile(built / "testutils.o", "-c", *flags, tests / "common/testutils.c")
    for template in (file for folder in PNETCDF_FOLDERS for file in (tests / folder).glob("*.m4")):
        expand: list[str | Path] = ["sh", "-c", 'm4 -DPNETCDF -DERANGE_FILL -I "$0" "$1" >"$2"', root / "source/m4"]
        call([*expand, template, template.with_suffix(".c")], built)
    for file in sorted(file for folder in PNETCDF_FOLDERS for file in (tests / folder).glob("*.c")):
        if not bench.wants(name := f"pnetcdf/{file.stem}"):
            continue
        program = bench.compile(built / file.stem, *flags, file, harness, *linking)
        output = Path(bench.scratch.name) / f"{file.stem}.nc"
        argument = file.parent / PNETCDF_INPUTS[file.stem] if file.stem in PNETCDF_INPUTS else output
        status, text = bench.run(bench.mpiexec(PNETCDF_RANKS, program, argument))
        if status != 0:
            bench.fail(name, status, text)
            continue
        written = list(output.parent.glob(f"{output.name}*"))
        validator: list[str | Path] = [env / "bin/ncvalidator", "-q"]
        bench.check(name, *([*validator, it] for it in written))
        for it in written:
            it.unlink()
