//! Runs programs as the ranks of one MPI job.

fn main() -> std::process::ExitCode {
    transom_cli::mpiexec::main("mpirun", std::env::args_os().skip(1))
}
