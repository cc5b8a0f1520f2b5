//! Manual pages and shell completions, from the definitions of the arguments.

use std::fs;
use std::io;
use std::path::Path;

use clap_complete::Shell;

/// Writes them for `commands` under `share`, where man and the shells look.
pub fn write(commands: impl IntoIterator<Item = clap::Command>, share: &Path) -> io::Result<()> {
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    for mut command in commands {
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
    Ok(())
}
