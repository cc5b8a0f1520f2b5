"""Debian's builds of real applications, all made for Open MPI, each on an example that it ships."""

import gzip
import re
import shutil

from mpich_suite.source import call

from . import packages
from .bench import Bench
from .examples import Job, WrongResult, compare, numbers


def hpcc(bench: Bench) -> None:
    """HPC Challenge checks each of its own results."""
    root = packages.application(bench.cache / "hpcc", ["hpcc"])

    def example(job: Job) -> list[float]:
        text = (root / "usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
        rows = 2 if job.ranks == 4 else 1
        text = re.sub(r"2( +Ps\n)2", rf"{rows}\g<1>{job.ranks // rows}", text)
        (job.folder / "hpccinf.txt").write_text(text)
        job.run("hpcc")
        report = (job.folder / "hpccoutf.txt").read_text()
        if "FAILED" in report or f"CommWorldProcs={job.ranks}\n" not in report:
            raise WrongResult(report)
        return numbers(r"(?m)^(?:Success|MPIRandomAccess(?:_LCG)?_Errors|MPIFFT_maxErr|PTRANS_residual)=(.*)", report)

    compare(bench, "hpcc", root, example, 1e-2, [1, 0, 0, 0, 0])


def lammps(bench: Bench) -> None:
    """A solvated peptide with PPPM. Halfway it stops, and goes on from a restart file of MPI-IO's."""
    root = packages.application(bench.cache / "lammps", ["lammps"], ["lammps-examples"])
    source = root / "usr/share/lammps/examples/peptide"
    script = (source / "in.peptide").read_text().replace("data.peptide", str(source / "data.peptide"))

    def example(job: Job) -> list[float]:
        (job.folder / "first").write_text(re.sub(r"(?m)^run.*", "run 100\nwrite_restart half.mpiio", script))
        second = re.sub(r"(?m)^run.*", "run 50", re.sub(r"(?m)^read_data.*", "read_restart half.mpiio", script))
        (job.folder / "second").write_text(re.sub(r"(?ms)^(kspace_style.*?\n)(.*?half.mpiio\n)", r"\2\1", second))
        before, after = job.run("lmp", "-in", "first"), job.run("lmp", "-in", "second")
        job.expect(f"on {job.ranks} procs", after)
        return numbers(r"(?:TotEng|Temp|E_long) += +(\S+)", before + after)

    compare(bench, "lammps", root, example, 1e-6)


# By default a few pairs are missed between two searches, and which ones turns on the domains.
GROMACS_SETTINGS = """integrator = md\nnsteps = 100\ndt = 0.002\nnstenergy = 25\nnstcalcenergy = 25
coulombtype = PME\nrcoulomb = 0.8\nrvdw = 0.8\ngen-vel = yes\ngen-seed = 1
verlet-buffer-tolerance = -1\nrlist = 1.0\nnstlist = 5\n"""
GROMACS_TOPOLOGY = """#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spce.itp"
[ system ]\nWater\n[ molecules ]\nSOL 1728\n"""


def gromacs(bench: Bench) -> None:
    """Eight of its own boxes of water, with domain decomposition and PME, in double precision."""
    root = packages.application(bench.cache / "gromacs", ["gromacs"])

    def example(job: Job) -> list[float]:
        (job.folder / "grompp.mdp").write_text(GROMACS_SETTINGS)
        (job.folder / "topol.top").write_text(GROMACS_TOPOLOGY)
        job.alone("gmx_mpi_d", "genconf", "-f", root / "usr/share/gromacs/top/spc216.gro", "-nbox", "2", "-o", "conf")
        job.alone("gmx_mpi_d", "grompp")
        # On four ranks, one does nothing but PME.
        output = job.run("gmx_mpi_d", "mdrun", "-ntomp", "1", "-notunepme", "-pin", "off", "-npme", str(job.ranks // 4))
        job.expect(f"Using {job.ranks} MPI process", output)
        return numbers(r"(?m)^ +(?:Potential|Kinetic En.|Coul. recip.) +(\S+)", job.alone("gmx_mpi_d", "dump", "-e", "ener"))

    compare(bench, "gromacs", root, example, 1e-5)


def espresso(bench: Bench) -> None:
    """The ground states of silicon and nickel, from PW's first example, against its reference output."""
    root = packages.application(bench.cache / "espresso", ["quantum-espresso"], ["quantum-espresso-data"])
    source = root / "usr/share/doc/quantum-espresso/examples/PW/example01"
    script = gzip.decompress((source / "run_example.gz").read_bytes()).decode()
    settings = {"$diago": "david", "$PSEUDO_DIR": str(root / "usr/share/espresso/pseudo"), "$TMP_DIR": "."}
    for name, value in settings.items():
        script = script.replace(name, value)
    energy, metals = r"(?m)^! +total energy += +(\S+)", ("si", "ni")

    def example(job: Job) -> list[float]:
        output = ""
        for metal in metals:
            (job.folder / "in").write_text(script.split(f"{metal}.scf.david.in << EOF\n")[1].split("EOF")[0])
            # A square of ranks diagonalises with ScaLAPACK.
            output += job.run("pw.x", "-ndiag", "4" if job.ranks == 4 else "1", "-in", "in")
        job.expect(f"running on {job.ranks:5} processor", output)
        return numbers(energy, output)

    known = (gzip.decompress((source / f"reference/{it}.scf.david.out.gz").read_bytes()).decode() for it in metals)
    compare(bench, "espresso", root, example, 1e-7, numbers(energy, "".join(known)))


def openfoam(bench: Bench) -> None:
    """The lid-driven cavity on a finer mesh, cut into strips, solved, and put together again."""
    root = packages.application(bench.cache / "openfoam", ["openfoam"], ["openfoam-examples"])
    source = root / "usr/share/doc/openfoam-examples/examples/incompressible/icoFoam/cavity/cavity"
    changes = {
        "blockMeshDict": {r"\(20 20 1\)": "(80 80 1)"},
        "controlDict": {r"deltaT .*": "deltaT 0.001;", r"endTime  .*": "endTime 0.04;"},
        "fvSolution": {r"tolerance .*": "tolerance 1e-11;", r"relTol .*": "relTol 0;"},
    }

    def example(job: Job) -> list[float]:
        shutil.copytree(source, job.folder, dirs_exist_ok=True)
        system = job.folder / "system"
        for name, patterns in changes.items():
            for pattern, line in patterns.items():
                (system / name).write_text(re.sub(pattern, line, (system / name).read_text()))
        header = "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }"
        cut = f"numberOfSubdomains {job.ranks};\nmethod simple;\ncoeffs {{ n ({job.ranks} 1 1); }}"
        (system / "decomposeParDict").write_text(f"{header}\n{cut}\n")
        job.variables["WM_PROJECT_DIR"] = str(root / "usr/share/openfoam")
        job.alone("blockMesh")
        if job.ranks == 1:
            job.run("icoFoam")
        else:
            job.alone("decomposePar")
            job.expect(f"nProcs : {job.ranks}", job.run("icoFoam", "-parallel"))
            job.alone("reconstructPar", "-latestTime")
        return numbers(r"(?m)^\((\S+) \S+ \S+\)$", (job.folder / "0.04/U").read_text())

    compare(bench, "openfoam", root, example, 1e-5)


def petsc(bench: Bench) -> None:
    """The driven cavity of SNES's tutorial 19, with hypre and with MUMPS, against the outputs that it ships."""
    files = ["libpetsc-real3.18-dev", "libpetsc3.18-dev-common", "libpetsc3.18-dev-examples"]
    root = packages.application(bench.cache / "petsc", ["libpetsc-real3.18"], files)
    source = root / "usr/share/petsc/3.18/share/petsc/examples/src/snes/tutorials"
    own = next(root.glob("usr/lib/petscdir/*/*-real"))
    flags = [f"-I{own}/include", f"-I{root}/usr/share/petsc/3.18/include", "-Wl,--allow-shlib-undefined"]
    program = bench.compile(root / "built/ex19", *flags, source / "ex19.c", own / "lib/libpetsc_real.so", abi="openmpi")
    tutorial, norms = (source / "ex19.c").read_text(), r"SNES (?:Function norm|iterations =) (?:< )?(\S+)"
    tests = {"hypre": "hypre", "fieldsplit_mumps": "fieldsplit_5"}

    def example(job: Job) -> list[float]:
        options = [tutorial.split(f"suffix: {it}\n")[1].split("args:")[1].splitlines()[0].split() for it in tests]
        output = "".join(job.run(program, *words) for words in options)
        larger = ("-da_refine", "5", "-pc_type", "hypre", "-snes_converged_reason", "-ksp_view")
        output_of_larger = job.run(program, *larger)
        job.expect(f"KSP Object: {job.ranks} MPI process", output_of_larger)
        job.expect("Nonlinear solve converged", output_of_larger)
        return numbers(norms, output)

    known = "".join((source / f"output/ex19_{it}.out").read_text() for it in tests.values())
    compare(bench, "petsc", root, example, 1e-6, numbers(norms, known))


def fftw(bench: Bench) -> None:
    """Its own `mpi-bench`, which verifies transforms and transposes, on Debian's library."""
    root = packages.application(bench.cache / "fftw", ["libfftw3-mpi3"])
    source = packages.debian(bench.cache / "fftw-source", "fftw3") / "source"
    if not (source / "config.h").exists():
        call(["./configure", "--disable-fortran", "--disable-dependency-tracking"], source)
    harness = re.findall(r"[\w-]+\.c\b", (source / "libbench2/Makefile.am").read_text().partition("_SOURCES")[2])
    inputs = [*(source / "tests" / it for it in ("fftw-bench.c", "hook.c")), *(source / "libbench2" / it for it in harness)]
    libraries = [next(root.glob(f"usr/lib/*/{it}.so.3")) for it in ("libfftw3_mpi", "libfftw3")]
    flags = ["-O0", *(f"-I{source / it}" for it in (".", "api", "mpi")), "-Wl,--allow-shlib-undefined"]
    # The harness is meant to be an archive, whose defaults give way to what comes before them.
    flags.append("-Wl,--allow-multiple-definition")
    program = bench.compile(root / "built/mpi-bench", *flags, source / "mpi/mpi-bench.c", *inputs, *libraries, abi="openmpi")
    problems = ("ocf64x48x40", "icb120x90", "orf50x60x32", "irb96x70", "ocf65536", "ok60e10x48o01", "ofr]13x70v3")

    def example(job: Job) -> list[float]:
        output = job.run(program, "-v1", "-oestimate", *(f"--verify={it}" for it in problems))
        return numbers(r"(?m)^\S+ (\S+) \S+ \S+$", output)

    compare(bench, "fftw", root, example, 1e-12, [0] * len(problems))


def nwchem(bench: Bench) -> None:
    """Water's geometry from its QA suite, against that suite's output. Global Arrays run on one-sided calls."""
    root = packages.application(bench.cache / "nwchem", ["nwchem-openmpi"])
    source = packages.debian(bench.cache / "nwchem-source", "nwchem", members="*/QA/tests/h2o_opt") / "source"
    energy = r"(?s)Optimization converged.*?\n@ +\d+ +(\S+)"

    def example(job: Job) -> list[float]:
        job.variables["NWCHEM_BASIS_LIBRARY"] = f"{root}/usr/share/nwchem/libraries/"
        output = job.run("nwchem.openmpi", source / "QA/tests/h2o_opt/h2o_opt.nw")
        job.expect(f"nproc           = {job.ranks:8}", output)
        return numbers(energy, output)

    compare(bench, "nwchem", root, example, 1e-8, numbers(energy, (source / "QA/tests/h2o_opt/h2o_opt.out").read_text()))
