//! Where in the user's program an MPI call was made.

use std::ffi::{CStr, c_void};
use std::path::{Path, PathBuf};

use crate::python;

const MOST_FRAMES: usize = 32;
/// How the names of functions begin that are not the user's.
const OUR_NAMES: &[&str] = &["transom::", "transom_", "core::", "std::", "alloc::", "backtrace::"];
/// Our crates' folders. Inlined functions may have only short names, but their files tell.
const OUR_FOLDERS: &[&str] = &["src", "abi", "array", "comm", "diagnose", "io", "launch", "rma"];

/// A place in the program. Taking one is cheap; wording it reads the program's debug information.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location(Whereabouts);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Whereabouts {
    Stack(Vec<usize>),
    Script(String),
}

/// What `recognise` says of the innermost function on this thread's stack that it knows by its address.
pub fn find_on_stack<T>(recognise: impl Fn(usize) -> Option<T>) -> Option<T> {
    let mut found = None;
    backtrace::trace(|frame| {
        found = recognise(frame.symbol_address().addr());
        found.is_none()
    });
    found
}

impl Location {
    /// The calling thread's place: for a Python program, in the script.
    ///
    /// This may wait for Python's interpreter lock.
    pub fn here() -> Self {
        if let Some(line) = python::current_line() {
            return Self(Whereabouts::Script(line));
        }
        let mut frames = Vec::with_capacity(MOST_FRAMES);
        backtrace::trace(|frame| {
            frames.push(frame.ip().expose_provenance());
            frames.len() < MOST_FRAMES
        });
        Self(Whereabouts::Stack(frames))
    }

    /// The innermost frame outside Transom, as `file:line` or else by its function or program.
    pub fn describe(&self) -> Option<String> {
        let stack = match &self.0 {
            Whereabouts::Script(line) => return Some(line.clone()),
            Whereabouts::Stack(stack) => stack,
        };
        let is_shared_library = |module: &Module| {
            module
                .file
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"libmpi"))
        };
        let frames = stack.iter().map(|&address| (address, Module::at(address)));
        let mut outside =
            frames.filter(|(_, module)| !module.as_ref().is_some_and(is_shared_library));
        outside.find_map(|(address, module)| describe_frame(address, module))
    }
}

struct Module {
    file: PathBuf,
    base: usize,
}

impl Module {
    fn at(address: usize) -> Option<Self> {
        // SAFETY: all zeroes is a valid `Dl_info`; on success its file name is null or a C string
        // that lasts while the module is loaded, and it is copied at once.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            let found = libc::dladdr(pointer(address), &mut info) != 0 && !info.dli_fname.is_null();
            found.then(|| Self {
                file: CStr::from_ptr(info.dli_fname).to_string_lossy().into_owned().into(),
                base: info.dli_fbase.addr(),
            })
        }
    }
}

fn pointer(address: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address)
}

/// `None` if the frame is ours, with all that is inlined in it.
fn describe_frame(address: usize, module: Option<Module>) -> Option<String> {
    let (mut has_symbols, mut found) = (false, None);
    backtrace::resolve(pointer(address), |symbol| {
        has_symbols = true;
        let name = symbol.name().map(|name| format!("{name:#}")).unwrap_or_default();
        if found.is_none() && !is_ours(&name, symbol.filename()) {
            found = Some(match (symbol.filename(), symbol.lineno()) {
                (Some(file), Some(line)) => format!("{}:{line}", shortened(file).display()),
                _ => format!("a line of {name} (compile with -g to see which)"),
            });
        }
    });
    let by_address = || {
        module.map(|module| {
            format!("{}+{:#x}", shortened(&module.file).display(), address - module.base)
        })
    };
    if has_symbols { found } else { by_address() }
}

fn is_ours(name: &str, file: Option<&Path>) -> bool {
    let Some(file) = file else {
        return name.is_empty()
            || OUR_NAMES.iter().any(|prefix| name.trim_start_matches('<').starts_with(prefix));
    };
    let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder =
        this_crate.parent().and_then(|root| file.strip_prefix(root).ok()?.iter().next()?.to_str());
    // From a registry, our crates lie side by side under their full names.
    folder.is_some_and(|folder| OUR_FOLDERS.contains(&folder) || folder.starts_with("transom-"))
        || file.starts_with("/rustc")
        || file.iter().any(|part| part.as_encoded_bytes().starts_with(b"backtrace-"))
}

/// A path as it would be typed in the working directory.
pub(crate) fn shortened(file: &Path) -> &Path {
    std::env::current_dir()
        .ok()
        .and_then(|directory| file.strip_prefix(directory).ok())
        .unwrap_or(file)
}
