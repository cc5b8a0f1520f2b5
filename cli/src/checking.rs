//! `mpicc --check`: the thread sanitizer's instrumentation, with Transom's hooks in place of its library.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use crate::compiler::joined;
use crate::installation::Installation;

pub(crate) struct Checking {
    /// What `scripts/install` has made of `abi/include/check`.
    folder: PathBuf,
    is_llvm: bool,
}

impl Checking {
    pub fn new(compiler: &[OsString], installed: &Installation) -> Checking {
        let version = Command::new(&compiler[0]).args(&compiler[1..]).arg("--version").output();
        let is_llvm =
            version.is_ok_and(|it| String::from_utf8_lossy(&it.stdout).contains("lang version"));
        let mut folders = installed.libraries.ancestors().map(|it| it.join("transom-check"));
        Checking { folder: folders.find(|it| it.is_dir()).unwrap_or_default(), is_llvm }
    }

    /// GCC's driver would add its own library if it saw the option, so only the compiler proper does.
    pub fn compile_flags(&self) -> Vec<OsString> {
        let mut flags = vec![joined("-I", &self.folder), "-U_FORTIFY_SOURCE".into()];
        match self.is_llvm {
            true => flags.extend(
                [
                    "-Xclang",
                    "-fsanitize=thread",
                    "-Xclang",
                    "-mllvm",
                    "-Xclang",
                    "-tsan-distinguish-volatile",
                ]
                .map(Into::into),
            ),
            false => flags.push(joined("-specs=", self.folder.join("gcc.specs"))),
        }
        flags
    }

    pub fn link_flags(&self) -> [OsString; 3] {
        [
            joined("-L", &self.folder),
            "-ltransom_hooks".into(),
            "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset".into(),
        ]
    }
}
