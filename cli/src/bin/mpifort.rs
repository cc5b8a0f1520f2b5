//! Compiles and links an MPI program written in Fortran.

fn main() -> std::process::ExitCode {
    transom_cli::compiler::FORTRAN.wrap()
}
