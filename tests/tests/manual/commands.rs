//! Each command of the manual is run here, or is listed with the test or script that runs it.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use transom_tests::{Finished, installed, prefix, source_folder};

use crate::page::Page;

/// The programs whose commands are run here.
const OURS: [&str; 4] = ["transom", "mpiexec", "mpicc", "mpifort"];
/// The other beginnings by which code within a sentence is known for a command.
const OTHERS: [&str; 8] = [
    "make ",
    "cargo ",
    "pip ",
    "srun ",
    "bench/",
    "tests/clients/run",
    "tests/conformance/run",
    "scripts/",
];
/// A command with one of these would leave this machine.
const HOST_OPTIONS: [&str; 7] = ["hosts", "host", "H", "hostlist", "f", "hostfile", "machinefile"];

/// The beginning of a command, the file that runs it or its like, and the words there that do.
const ELSEWHERE: &[(&str, &str, &str)] = &[
    ("make install", "tests/src/installed.rs", "scripts/stage"),
    ("make dist", "scripts/check-installs", "build dist"),
    ("make wheel", "scripts/check-installs", "build wheel"),
    ("make check-installs", "Makefile", "scripts/check-installs"),
    ("make conformance", ".ci/run", "make conformance-quick"),
    ("make clients", ".ci/run", "make clients-quick"),
    ("make cluster-test", "Makefile", "tests/cluster/test"),
    ("make cluster-quick", ".ci/run", "make cluster-quick"),
    ("make scale-test", "Makefile", "TRANSOM_TEST_RANKS_PER_HOST=100"),
    ("make survival-test", "Makefile", "TRANSOM_TEST_SEEDS=200"),
    ("make shared-fs-test", "Makefile", "tests/shared-fs/test"),
    ("make gpu-test", "Makefile", "tests/gpu/test"),
    ("nvcc -ptx", "tests/tests/gpu/main.rs", "\"-ptx\""),
    ("mpicc -o stencil", "tests/tests/gpu/main.rs", "examples/gpu/stencil"),
    ("mpiexec -n 5 ./stencil", "tests/tests/gpu/main.rs", "examples/gpu/stencil"),
    ("tests/conformance/run", "Makefile", "tests/conformance/run"),
    ("tests/clients/run", "Makefile", "tests/clients/run"),
    // A benchmark is a script of its own, whose figures no test could judge.
    ("bench/run", "bench/run", "usage:"),
    ("bench/compare", "bench/compare", "--mpi"),
    ("scripts/check-open-mpi", "scripts/check-open-mpi", "PREFIX"),
    ("pip install", "scripts/check-installs", "pip install"),
    ("cargo install --locked --git", "scripts/check-installs", "--locked --git"),
    ("cargo add transom --git", "scripts/check-installs", "transom --git"),
    ("cargo package --workspace", "scripts/check-installs", "cargo package"),
    ("cargo doc", "scripts/check-installs", "cargo doc"),
    ("cargo test", "Makefile", "cargo test --workspace"),
    ("make test-aarch64", "Makefile", "scripts/test-aarch64"),
    ("make test-flang", "Makefile", "--ignored flang"),
    ("make test", ".ci/run", "make test"),
    ("cargo run -p transom-abi-generator", "abi/generator/src/main.rs", "files_are_current"),
    ("cargo run --release --example NAME", "Cargo.toml", "test = true"),
    ("cargo run --release -- heat", "cli/Cargo.toml", "default-run = \"transom\""),
    ("mpiexec -n 4 python script.py", "scripts/check-installs", "-n 4 python script.py"),
    (
        "mpiexec -n 5 python examples/python/ink.py",
        "tests/tests/array/tutorial.rs",
        "python/ink.py",
    ),
    ("mpiexec -hosts", "tests/tests/heat/results.rs", "-hosts"),
    ("mpiexec -f", "tests/tests/cluster/launching.rs", "\"-f\""),
    ("srun --mpi=pmi2", "tests/tests/cluster/scheduler.rs", "PMI_FD"),
    ("srun --mpi=pmix", "tests/cluster/test", "srun --mpi=$interface"),
    ("srun --mpi=none", "tests/tests/launch/joining.rs", "SLURM_STEP_NUM_TASKS"),
    ("transom status", "tests/tests/hangs/watching.rs", "\"status\""),
];

/// Commands that take long, and the smaller ones that are run in their place.
const SMALLER: [(&str, &str); 3] = [
    ("transom heat", "transom heat --steps 2"),
    ("transom bench", "transom bench io --quick --size 8M --rounds 1 --only blocks,collective"),
    (
        "mpiexec -n 16 transom heat --size 512,512,512 --steps 5000 --output big.npy --checkpoint saved --every 100",
        "mpiexec -n 16 transom heat --size 32,32,32 --steps 100 --output big.npy --checkpoint saved --every 100",
    ),
];

/// Makes the files that pages take for granted.
const PROPS: &str = "mkdir target
    mpicc --abi=mpich -o program examples/c/hello.c
    for name in prebuilt server client; do cp program $name; done
    mpicc -o jacobi examples/c/jacobi.c -lm
    transom heat --size 16,16,16 --steps 1 --output scan.npy --checkpoint old --every 1";

fn run(script: &str, folder: &Path) {
    let path = format!("{}:{}", prefix().join("bin").display(), env::var("PATH").unwrap());
    let mut shell = Command::new("timeout");
    shell.args(["120", "sh", "-ec", script]).current_dir(folder).env("PATH", path);
    let ran = Finished::of(shell.env_remove("LD_LIBRARY_PATH"));
    assert_eq!(ran.status, 0, "{script}\n{}{}", ran.stdout, ran.stderr);
}

fn is_run_elsewhere(command: &str) -> bool {
    let holds = |file: &str, words: &str| {
        let text = fs::read_to_string(source_folder().join(file)).unwrap();
        assert!(text.contains(words), "{file} lacks {words:?}, so nothing runs `{command}`");
    };
    if let Some((_, file, words)) = ELSEWHERE.iter().find(|row| command.starts_with(row.0)) {
        holds(file, words);
    } else if let Some(name) =
        command.replace("--release ", "").strip_prefix("cargo run --example ")
    {
        holds("Cargo.toml", &format!("name = \"{name}\"\ntest = true"));
        holds(&format!("examples/{name}.rs"), "#[test]");
    } else {
        return false;
    }
    true
}

/// The lines of `sh` blocks, and those after a prompt in other blocks, without their comments.
fn commands_in(page: &Page) -> impl Iterator<Item = &str> {
    let lines = page.blocks().flat_map(|(language, block)| {
        block
            .lines()
            .filter_map(move |it| if language == "sh" { Some(it) } else { it.strip_prefix("$ ") })
    });
    lines.filter_map(|line| line.split('#').next().map(str::trim).filter(|it| !it.is_empty()))
}

fn program_of(command: &str) -> &str {
    command.split(' ').next().unwrap_or_default()
}

#[test]
fn the_commands_in_blocks_run() {
    let props = tempfile::tempdir().unwrap();
    symlink(source_folder().join("examples"), props.path().join("examples")).unwrap();
    run(PROPS, props.path());
    let mut count = 0;
    for page in Page::all() {
        let folder = tempfile::tempdir().unwrap();
        run(&format!("cp -a '{}/.' .", props.path().display()), folder.path());
        if page.name == "docs/checkpoints.md" {
            run("mv old saved", folder.path());
        }
        for command in commands_in(&page).filter(|command| !is_run_elsewhere(command)) {
            let mut options = command.split([' ', '=']).filter_map(|word| word.strip_prefix('-'));
            let names_hosts = options.any(|it| HOST_OPTIONS.contains(&it.trim_start_matches('-')));
            let can_run = OURS.contains(&program_of(command)) && !names_hosts;
            assert!(can_run, "{}: nothing runs `{command}`", page.name);
            let smaller = SMALLER.iter().find(|row| row.0 == command);
            run(smaller.map_or(command, |row| row.1), folder.path());
            count += 1;
        }
    }
    assert!(count >= 20, "only {count} commands were found");
}

/// These are mostly parts of commands, such as `mpiexec --check`, which cannot run as they stand.
#[test]
fn the_commands_in_sentences_have_those_subcommands_and_options() {
    for page in Page::all() {
        for span in page.spans().filter(|span| span.contains(' ')) {
            if OTHERS.iter().any(|start| span.starts_with(start)) {
                assert!(is_run_elsewhere(span), "{}: nothing runs `{span}`", page.name);
            } else if OURS.contains(&program_of(span)) {
                let mut help = String::new();
                // `mpiexec` may be followed by `transom`.
                for part in span.replace(" transom ", "\ntransom ").lines() {
                    let is_subcommand = |word: &&str| word.chars().all(char::is_lowercase);
                    let subcommands = part.split(' ').skip(1).take_while(is_subcommand);
                    let mut ask = installed(program_of(part));
                    help += &Finished::of(ask.args(subcommands).arg("--help")).expect_success();
                }
                for option in span.split([' ', '=']).filter(|word| word.starts_with('-')) {
                    let is_it =
                        |word: &str| word == option || word.strip_prefix('-') == Some(option);
                    let is_known = help.split([' ', ',', '=', '\n']).any(is_it);
                    assert!(is_known, "{}: `{span}` has no {option}", page.name);
                }
            }
        }
    }
}
