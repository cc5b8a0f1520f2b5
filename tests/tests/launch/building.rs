//! Building against an installed tree, by hand and with the usual tools.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;
use transom_tests::{Finished, installed, prefix, source_folder};

/// A project folder with `main.c` and `main.cpp`, and an installation that was moved into it.
struct Project {
    folder: TempDir,
    prefix: PathBuf,
}

impl Project {
    fn new(installation: &str) -> Project {
        let folder = TempDir::new().unwrap();
        let (first, moved) = (folder.path().join("first"), folder.path().join(installation));
        let mut install = Command::new(source_folder().join("scripts/install"));
        Finished::of(install.arg(prefix().parent().unwrap()).arg(&first)).expect_success();
        fs::rename(first, &moved).unwrap();
        for name in ["main.c", "main.cpp"] {
            let source = source_folder().join("tests/c/launch_identify.c");
            fs::copy(source, folder.path().join(name)).unwrap();
        }
        Project { folder, prefix: moved }
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// Runs a script with `PREFIX` set and the installation first on `PATH`.
    fn try_shell(&self, script: &str) -> Finished {
        let mut path = OsString::from(self.prefix.join("bin"));
        path.extend([":".into(), env::var_os("PATH").unwrap()]);
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.folder).env_remove("LD_LIBRARY_PATH");
        Finished::of(
            shell.env("PATH", path).env("PREFIX", &self.prefix).env("MPIEXEC_TIMEOUT", "60"),
        )
    }

    #[track_caller]
    fn expect_job(&self, script: &str) {
        let output = self.try_shell(script).expect_success();
        assert!(output.contains("2 ranks on") && output.contains("Transom"), "{script}\n{output}");
    }
}

#[test]
fn a_moved_tree_builds_c_and_cxx_for_every_abi() {
    let project = Project::new("with space, comma & $dollar");
    for (abi, soname) in
        [("standard", "libmpi_abi.so.1"), ("mpich", "libmpi.so.12"), ("openmpi", "libmpi.so.40")]
    {
        for build in [
            format!("mpicc --abi={abi} main.c"),
            format!("mpicxx --abi {abi} -c main.cpp; mpicxx --abi={abi} main.o"),
            format!("eval \"$(mpicc --abi={abi} -show main.c)\""),
        ] {
            let check = format!("readelf -d a.out | grep -qF {soname}");
            project.expect_job(&format!("rm -f a.out; {build}; {check}; mpiexec -n 2 ./a.out"));
        }
    }
    assert!(project.try_shell("./a.out").expect_success().starts_with("1 ranks on"));
}

#[test]
fn the_wrappers_answer_what_build_tools_ask() {
    let ask = |words: &str| Finished::of(installed("mpicc").args(words.split(' ')));
    let (include, lib) = (prefix().join("include"), prefix().join("lib"));
    assert_eq!(
        ask("--showme:incdirs").expect_success().trim().trim_matches('"'),
        include.to_str().unwrap()
    );
    assert_eq!(Path::new(ask("--showme:libdirs").stdout.trim().trim_matches('"')), lib);
    assert!(ask("-show").stdout.ends_with(" -lmpi_abi\n"));
    assert!(ask("--abi=mpich -link-info").stdout.ends_with(" -lmpi\n"));
    assert!(ask("-cc=clang -show -c x.c").stdout.starts_with("clang -I"));
    assert!(!ask("-show -c x.c").stdout.contains("-lmpi"));
    assert!(ask("-v").expect_success().starts_with("Transom "));
    assert_ne!(ask("--cray-print-opts=cflags").status, 0);
    assert_eq!(
        ask("--abi=ompi x.c").stderr,
        "mpicc: --abi is standard, mpich or openmpi, not \"ompi\"\n"
    );
}

#[test]
fn pkg_config_finds_both_abis() {
    let project = Project::new("moved");
    for package in ["mpi-c", "transom", "mpich"] {
        let flags =
            format!("PKG_CONFIG_LIBDIR=$PREFIX/lib/pkgconfig pkg-config --cflags --libs {package}");
        project.expect_job(&format!("cc main.c $({flags}); cd /; mpiexec -n 2 $OLDPWD/a.out"));
    }
}

#[test]
fn cmake_finds_the_installation() {
    let project = Project::new("with space");
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.10)
         project(demo C CXX)
         find_package(MPI 5.0 REQUIRED)
         add_executable(c main.c)
         target_link_libraries(c MPI::MPI_C)
         add_executable(cxx main.cpp)
         target_link_libraries(cxx MPI::MPI_CXX)
         enable_testing()
         add_test(NAME job COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:cxx>)",
    );
    project.expect_job("cmake -B build >&2; cmake --build build >&2; cd build; ctest -V");
    project.expect_job("mpiexec -n 2 build/c");
}

#[test]
fn meson_finds_the_installation() {
    let project = Project::new("moved");
    project.write(
        "meson.build",
        "project('demo', 'c', 'cpp')
         executable('c', 'main.c', dependencies: dependency('mpi', language: 'c'))
         executable('cxx', 'main.cpp', dependencies: dependency('mpi', language: 'cpp'))",
    );
    project.expect_job("meson setup build >&2; ninja -C build >&2; mpiexec -n 2 build/c");
    project.expect_job("mpiexec -n 2 build/cxx");
}

impl Project {
    /// Builds a stand-in for another MPI, which fails if it is so much as loaded.
    fn other_mpi(&self, soname: &str) {
        self.write(
            "other.c",
            "void _exit(int); __attribute__((constructor)) static void loaded(void) { _exit(77); }
             char MPI_Init(void) {} char PMPI_Init(void) {} char MPI_Comm_rank(void) {} char MPI_Comm_size(void) {}
             char MPI_Get_library_version(void) {} char MPI_Finalize(void) {} char ompi_mpi_comm_world[512];",
        );
        self.try_shell(&format!("cc -shared -fPIC other.c -o {soname} -Wl,-soname,{soname}"))
            .expect_success();
    }

    #[track_caller]
    fn expect_refusal(&self, script: &str, words: &str) {
        let ended = self.try_shell(script);
        assert!(
            ended.status != 0 && ended.stdout.is_empty() && ended.stderr.contains(words),
            "{ended:?}"
        );
    }
}

const RPATH: &str = "-Wl,--disable-new-dtags,-z,now,-rpath,$PWD";

#[test]
fn a_program_that_was_built_for_another_mpi_loads_transom_with_no_flag() {
    let project = Project::new("with space");
    let folders = ["mpich", "mpich", "openmpi", "."];
    let sonames = ["libmpi.so.12", "libmpich.so.12", "libmpi.so.40", "libmpi_abi.so.1"];
    for (abi, soname) in folders.into_iter().zip(sonames) {
        project.try_shell("rm -f libmpi*").expect_success();
        project.other_mpi(soname);
        let compile = format!("cc -I\"$PREFIX/include/{abi}\" main.c {soname}");
        assert_eq!(project.try_shell(&format!("{compile} {RPATH}; ./a.out")).status, 77);
        project.expect_job("mpiexec -n 2 ./a.out");
        project.expect_job("mpiexec -n 2 nice ./a.out");
        // Only a library of the program's needs MPI.
        project.expect_job(&format!(
            "{compile} {RPATH} -shared -fPIC -o libsolver.so; cc -L. -lsolver -Wl,-rpath,$PWD -o slim
             mpiexec -n 2 ./slim"
        ));
        if abi != "." {
            project.expect_job(&format!("mpiexec --abi={abi} -n 2 sh -c 'exec ./a.out'"));
            // An interpreter that has the other MPI beside it, as in a conda environment.
            project.write(
                "run.c",
                "#include <stdlib.h>\nint main(void) { return system(\"./a.out\") != 0; }",
            );
            project.write("script", "#!/usr/bin/env interpreter\n");
            let main = if abi == "mpich" { "libmpi.so.12" } else { soname };
            project.other_mpi(main);
            project.expect_job(&format!(
                "cc run.c {RPATH} -o interpreter; chmod +x script; PATH=$PWD:$PATH mpiexec -n 2 ./script"
            ));
            // With no RPATH a script needs no flag, even if the other MPI's module is loaded.
            project.expect_job(&format!(
                "{compile}; LD_LIBRARY_PATH=$PWD mpiexec -n 2 sh -c 'exec ./a.out'"
            ));
        }
    }
}

#[test]
fn a_program_that_would_load_another_mpi_or_two_is_stopped() {
    let project = Project::new("moved");
    let compile = "cc -I\"$PREFIX/include/mpich\" main.c";
    project.other_mpi("libmpi.so.20");
    project.expect_refusal(
        &format!("{compile} libmpi.so.20 {RPATH}; mpiexec -n 2 ./a.out"),
        "/libmpi.so.20, whose ABI Transom lacks",
    );
    project.try_shell("mpiexec cp ./a.out copy").expect_success();
    project.expect_refusal(
        &format!("{compile} other.c; mpiexec -n 2 ./a.out"),
        "./a.out has another MPI linked into it",
    );
    project.write("empty.c", "");
    let library = "mpicc --abi=openmpi -shared -Wl,--no-as-needed empty.c -o libsolver.so";
    project.expect_refusal(
        &format!("{library}; mpicc --abi=mpich main.c -Wl,--no-as-needed ./libsolver.so; mpiexec -n 2 ./a.out"),
        "./a.out would load two MPIs, libmpi.so.12 and libmpi.so.40",
    );
    project.write("late.py", "import ctypes\nctypes.CDLL('./libsolver.so')\nctypes.CDLL('libmpi.so.12').MPI_Init(None, None)");
    project.expect_refusal(
        "mpiexec -n 2 python3 late.py",
        "has loaded two MPIs, libmpi.so.12 and libmpi.so.40",
    );
}

/// mpi4py looks for this name in the `lib` of Python's prefixes.
#[test]
fn python_finds_the_library_in_its_prefix_and_spawns_from_it() {
    let project = Project::new("with space");
    let script = "
import ctypes, os, sys
mpi = ctypes.CDLL(os.environ['PREFIX'] + '/lib/libmpi.so.12')
SELF, NO_INFO, children = 0x44000001, 0x1C000000, ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_spawn(b'./a.out', None, 2, NO_INFO, 0, SELF, ctypes.byref(children), None)
mpi.MPI_Finalize()";
    project.write("script.py", script);
    project.expect_job("mpicc main.c; timeout 60 python3 script.py");
    let advice = project.try_shell("transom doctor").expect_success();
    let library = project.prefix.join("lib/mpich/libmpi.so.12");
    assert!(advice.contains(&format!("MPI4PY_LIBMPI={}", library.display())), "{advice}");
}

#[test]
fn every_user_may_read_what_a_strict_one_installs() {
    let folder = TempDir::new().unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", r#"umask 077; "$0" "$1" tree; find tree ! -perm -044"#])
        .current_dir(&folder);
    shell.arg(source_folder().join("scripts/install")).arg(prefix().parent().unwrap());
    assert_eq!(Finished::of(&mut shell).expect_success(), "");
}

/// The commands in Cargo's build folder are as bare as those of `cargo install`.
#[test]
fn commands_without_the_libraries_say_how_to_get_them() {
    for (program, words) in [("mpicc", ["-c", "x.c"]), ("mpiexec", ["--abi=mpich", "true"])] {
        let bare = Finished::of(Command::new(prefix().with_file_name(program)).args(words));
        assert!(bare.status != 0 && bare.stderr.contains("`make install PREFIX="), "{bare:?}");
    }
}
