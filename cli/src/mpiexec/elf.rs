//! What an executable or a library says of the libraries that it needs.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol};

pub(super) struct Elf {
    /// The dynamic loader, unless it is linked statically.
    pub(super) loader: Option<PathBuf>,
    pub(super) needed: Vec<String>,
    /// The folders that the loader searches before `LD_LIBRARY_PATH`, and those after it.
    pub(super) rpath: Vec<PathBuf>,
    pub(super) runpath: Vec<PathBuf>,
    bytes: Mmap,
}

impl Elf {
    /// `None` for whatever is no readable 64-bit ELF file.
    pub(super) fn read(path: &Path) -> Option<Elf> {
        let path = path.canonicalize().ok().filter(|path| path.is_file())?;
        // SAFETY: as for the loader, nobody rewrites a program in place while it is being started.
        let bytes = unsafe { Mmap::map(&File::open(&path).ok()?) }.ok()?;
        let file = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
        let mut headers = file.elf_program_headers().iter();
        let loader = headers.find_map(|it| it.interpreter(file.endian(), file.data()).ok()?);
        let table = file.elf_dynamic_table().ok()?;
        let texts = |tag| {
            let entries = table.iter().filter(|entry| entry.tag == tag);
            let texts = entries.filter_map(|entry| table.string(entry).ok());
            texts.map(|text| String::from_utf8_lossy(text).into_owned()).collect::<Vec<_>>()
        };
        let origin = path.parent()?.to_string_lossy();
        let folders = |tag| {
            let list =
                texts(tag).join(":").replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
            list.split_terminator(':').map(PathBuf::from).collect()
        };
        Some(Elf {
            loader: loader.map(|name| OsStr::from_bytes(name).into()),
            needed: texts(DT_NEEDED),
            rpath: folders(DT_RPATH),
            runpath: folders(DT_RUNPATH),
            bytes,
        })
    }

    /// Whether it holds a whole MPI. Profilers and serial stand-ins define only the `MPI_` names.
    pub(super) fn is_an_mpi(&self) -> bool {
        ElfFile64::<Endianness>::parse(&*self.bytes).is_ok_and(|file| {
            let mut symbols = file.dynamic_symbols().chain(file.symbols());
            symbols.any(|it| {
                it.is_global() && it.is_definition() && it.name_bytes() == Ok(b"PMPI_Init")
            })
        })
    }
}
