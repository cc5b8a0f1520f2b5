//! Fortran programs, built with `mpifort`.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use transom_tests::{Abi, Finished, installed, prefix, source_folder};

/// A compiled program in its working directory.
struct Program(TempDir);

impl Program {
    fn build(source: &str, abi: Abi, flags: &[&str]) -> Program {
        let folder = TempDir::new().unwrap();
        let mut mpifort = installed("mpifort");
        mpifort.args([abi.option(), "-g", "-o", "program"]).args(flags);
        // flang has no limit on lines, and no such option.
        mpifort.args(std::env::var_os("MPICH_FC").is_none().then_some("-ffree-line-length-none"));
        Finished::of(mpifort.arg(source_folder().join(source)).current_dir(&folder))
            .expect_success();
        Program(folder)
    }

    /// `before` and `after` are the words around the program on the launcher's command line.
    fn run(&self, before: &[&str], after: &[&str]) -> Finished {
        let mut mpiexec = installed("mpiexec");
        Finished::of(mpiexec.args(before).arg("./program").args(after).current_dir(&self.0))
    }
}

#[test]
fn the_header_and_the_mpi_module_convert_their_arguments() {
    for abi in Abi::ALL {
        for flags in [["-O2", "-w"], ["-O2", "-DMODULE"]] {
            let program = Program::build("tests/fortran/classic.F90", abi, &flags);
            program.run(&["-n", "3"], &[]).expect_success();
        }
    }
}

#[test]
fn mpi_f08_takes_array_sections() {
    for abi in Abi::ALL {
        let program = Program::build("tests/fortran/sections.F90", abi, &["-O2"]);
        let ended = program.run(&["--check", "-n", "2"], &[]);
        assert_eq!((ended.status, ended.stderr.as_str()), (0, ""), "{}", ended.stdout);
    }
}

#[test]
fn calls_that_keep_a_buffer_take_a_component_of_an_array_as_it_lies() {
    for (abi, module) in Abi::ALL.into_iter().flat_map(|abi| [(abi, "-DF08"), (abi, "-UF08")]) {
        let program = Program::build("tests/fortran/components.F90", abi, &["-O2", module]);
        program.run(&["-n", "2"], &[]).expect_success();
        program.run(&["-hosts", "127.0.0.2,127.0.0.3", "-n", "2"], &[]).expect_success();
    }
}

fn arrays_and_checkpoints_work(abi: Abi) {
    let program = Program::build("tests/fortran/arrays.F90", abi, &["-O2"]);
    let run = |ranks| program.run(&["-n", ranks], &[]).expect_success();
    assert_eq!(["3", "3", "2"].map(run), ["fresh\n", "own\n", "even\n"]);
}

#[test]
fn the_transom_module_needs_nothing_compiled_first() {
    Abi::ALL.into_iter().for_each(arrays_and_checkpoints_work);
}

#[test]
#[ignore = "make test-flang installs that compiler, and names it"]
fn flang_gets_modules_of_its_own() {
    let version = Finished::of(installed("mpifort").arg("--version")).expect_success();
    assert!(version.contains("flang"), "{version}");
    the_transom_module_needs_nothing_compiled_first();
    the_header_and_the_mpi_module_convert_their_arguments();
    mpi_f08_takes_array_sections();
    calls_that_keep_a_buffer_take_a_component_of_an_array_as_it_lies();
}

#[test]
fn a_profiler_can_replace_a_call_that_keeps_its_buffer() {
    let program = Program::build("tests/fortran/profiled.f90", Abi::Standard, &[]);
    let output = program.run(&["-n", "1"], &[]).expect_success();
    assert_eq!(output, "mpi\n 1 2 3\nmpi_f08\n 0 4 0 5 0 6\n");
}

#[test]
fn routines_have_the_names_that_other_compilers_give_them() {
    let folder = TempDir::new().unwrap();
    let source = "include 'mpif.h'\ncall MPI_Init(ierror)\ncall MPI_Comm_size(MPI_COMM_WORLD, n, ierror)\n\
        print '(i1, l2)', n, MPI_Wtick() > 0\ncall PMPI_Finalize(ierror)\nend\n";
    let path = folder.path().join("size.f90");
    fs::write(&path, source).unwrap();
    for option in ["-fno-underscoring", "-fsecond-underscore"] {
        let program = Program::build(path.to_str().unwrap(), Abi::Mpich, &[option]);
        assert_eq!(program.run(&["-n", "2"], &[]).expect_success(), "2 T\n2 T\n");
    }
}

#[test]
fn a_profiler_sees_each_call_once_and_a_deadlock_has_its_line() {
    let ended =
        Program::build("tests/fortran/stuck.f90", Abi::Standard, &[]).run(&["-n", "2"], &[]);
    assert_eq!(ended.stdout, "profiled\nprofiled\n");
    let place = format!(
        "ranks 0, 1: in MPI_Recv at {}/tests/fortran/stuck.f90:8\n",
        source_folder().display()
    );
    assert!(ended.stderr.contains(&place), "{}", ended.stderr);
}

#[test]
fn jacobi_goes_on_from_its_checkpoint_on_other_ranks() {
    let jacobi =
        Program::build("examples/fortran/jacobi.f90", Abi::Standard, &["-O2", "-Wall", "-Werror"]);
    let serial = jacobi.run(&["-n", "1"], &[]).expect_success();
    assert!(serial.contains("the centre is at 24.99"), "{serial}");
    fs::remove_file(jacobi.0.path().join("jacobi.dat")).unwrap();
    assert!(jacobi.run(&["-n", "4"], &["700"]).expect_success().starts_with("After 700 steps"));
    let resumed = jacobi.run(&["-n", "3"], &[]).expect_success();
    assert!(resumed.contains("Going on from step 500\n") && resumed.contains(&serial), "{resumed}");
}

#[test]
fn the_modules_refuse_wrong_arguments() {
    let folder = TempDir::new().unwrap();
    for module in ["mpi", "mpi_f08"] {
        let source =
            format!("use {module}\ninteger e\ncall MPI_Comm_rank(MPI_COMM_WORLD, 1.5, e)\nend\n");
        fs::write(folder.path().join("wrong.f90"), source).unwrap();
        let ended =
            Finished::of(installed("mpif90").args(["-c", "wrong.f90"]).current_dir(&folder));
        assert!(ended.status != 0 && ended.stderr.contains("MPI_Comm_rank"), "{ended:?}");
    }
}

/// A program that names MPICH's other libraries, and whose RPATH leads to files that are not ours.
#[test]
fn prebuilt_programs_get_our_libraries_under_mpichs_names() {
    let program = Program(TempDir::new().unwrap());
    let mut gfortran = Command::new("gfortran");
    gfortran.args(["-w", "-fallow-argument-mismatch", "-ffree-line-length-none", "-o", "program"]);
    gfortran
        .arg("-I")
        .arg(prefix().join("include/mpich"))
        .arg(source_folder().join("tests/fortran/classic.F90"));
    gfortran.arg("-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN");
    for name in ["libmpifort.so.12", "libmpichfort.so.12", "libmpicxx.so.12", "libmpi.so.12"] {
        gfortran.arg(prefix().join("lib/mpich").join(name));
        fs::write(program.0.path().join(name), "no library").unwrap();
    }
    Finished::of(gfortran.current_dir(&program.0)).expect_success();
    // On its own it finds the broken libraries beside it.
    assert_eq!(Finished::of(&mut Command::new(program.0.path().join("program"))).status, 127);
    program.run(&["-n", "2"], &[]).expect_success();
    program.run(&["--abi", "mpich", "-n", "2"], &[]).expect_success();
}

#[test]
fn a_compiler_that_comes_after_the_installation_gets_its_modules_on_first_use() {
    let (folder, build) = (TempDir::new().unwrap(), prefix().parent().unwrap());
    let mut install = Command::new(source_folder().join("scripts/install"));
    let ended = Finished::of(install.arg(build).arg(folder.path()).env("FC", "no-such-compiler"));
    assert!(ended.status == 0 && ended.stderr.contains("modules on first use"), "{ended:?}");
    let has = |file: &str| Path::exists(&folder.path().join(file));
    assert!(has("include/mpif.h") && has("lib/mpich/libmpifort.so.12") && !has("lib/transom"));

    let start = |name: &str| {
        let mut mpifort = Command::new(folder.path().join("bin/mpifort"));
        mpifort.arg(source_folder().join("examples/fortran/ink.f90")).args(["-o", name]);
        mpifort
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", folder.path().join("cache"))
            .spawn()
            .unwrap()
    };
    assert!(["one", "two"].map(start).into_iter().all(|mut it| it.wait().unwrap().success()));
    assert_eq!(fs::read_dir(folder.path().join("cache/transom")).unwrap().count(), 1);
    let output = Finished::of(installed("mpiexec").args(["-n", "2", "./one"]).current_dir(&folder))
        .expect_success();
    assert_eq!(output, "Fortran went from step 0 to 10\n");
}
