//! Compiles and links an MPI program written in C++.

fn main() -> std::process::ExitCode {
    transom_cli::compiler::CXX.wrap()
}
