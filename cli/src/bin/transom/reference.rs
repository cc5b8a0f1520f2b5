//! Manual pages and shell completions, from the definitions of the arguments.

use std::fs;
use std::io;
use std::path::Path;

use clap_complete::Shell;
use transom_cli::{compiler, mpiexec};

/// Writes them for `transom` and the other commands under `share`, where man and the shells look.
pub fn write(transom: clap::Command, share: &Path) -> io::Result<()> {
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    // `transom run` hands its words to the launcher unread.
    let transom =
        transom.mut_subcommand("run", |_| mpiexec::grammar("run").display_name("transom-run"));
    for mut command in [transom, mpiexec::grammar("mpiexec"), mpiexec::grammar("mpirun")] {
        let name = command.get_name().to_owned();
        let places = [
            (Shell::Bash, "bash-completion/completions", name.clone()),
            (Shell::Zsh, "zsh/site-functions", format!("_{name}")),
            (Shell::Fish, "fish/vendor_completions.d", format!("{name}.fish")),
        ];
        clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
        for (shell, place, file) in places {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, &name, &mut script);
            fs::write(folder(place)?.join(file), script)?;
        }
    }
    // A shell's own completion of file names suits a compiler.
    for language in [compiler::C, compiler::CXX, compiler::FORTRAN] {
        clap_mangen::generate_to(language.grammar(), folder("man/man1")?)?;
    }
    Ok(())
}
