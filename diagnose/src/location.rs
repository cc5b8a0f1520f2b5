//! Where in the user's program an MPI call was made.

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::python;

const MOST_FRAMES: usize = 48;
/// Beyond this module may lie those of our Fortran bindings, and then the caller.
const MOST_FOREIGN_FRAMES: usize = 4;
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
        Self(Whereabouts::Stack(stack(MOST_FOREIGN_FRAMES)))
    }

    /// The place of the call that returns to `address`.
    pub fn before(address: usize) -> Self {
        Self(Whereabouts::Stack(vec![address]))
    }

    /// The frames outside Transom that a signal has interrupted, for the thread that handles it.
    pub fn interrupted() -> Vec<Frame> {
        let stack = stack(MOST_FRAMES);
        // The first is the C library's way back from the handler. The next has no return address.
        let handler = stack.iter().position(|&address| frame_at(address).is_some()).unwrap_or(0);
        let addresses = stack[handler..].iter().skip(1).enumerate();
        addresses
            .filter_map(|(depth, address)| frame_at(address + usize::from(depth == 0)))
            .collect()
    }

    /// The innermost frame outside Transom, as `file:line` or else by its function or program.
    pub fn describe(&self) -> Option<String> {
        match &self.0 {
            Whereabouts::Script(line) => Some(line.clone()),
            Whereabouts::Stack(stack) => {
                stack.iter().find_map(|&it| frame_at(it)).map(|it| it.place)
            }
        }
    }
}

/// A function of the program, or of another library, on a stack.
pub struct Frame {
    /// Where in it.
    pub place: String,
    /// Its name, unless that is unknown or part of the place.
    pub function: Option<String>,
    /// Whether it is in the C library.
    pub is_of_system: bool,
}

/// Each frame costs a search of the unwind tables, so it ends after some outside this module.
fn stack(mut foreign: usize) -> Vec<usize> {
    static OWN: LazyLock<Range<usize>> = LazyLock::new(own_code);
    let (mut frames, mut has_begun) = (Vec::with_capacity(MOST_FRAMES), false);
    backtrace::trace(|frame| {
        let address = frame.ip().expose_provenance();
        frames.push(address);
        has_begun |= OWN.contains(&address);
        foreign -= usize::from(has_begun && !OWN.contains(&address));
        frames.len() < MOST_FRAMES && foreign > 0
    });
    frames.retain(|&address| address != 0);
    frames
}

/// The segment of this module that holds its code.
fn own_code() -> Range<usize> {
    unsafe extern "C" fn search(
        info: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> i32 {
        // SAFETY: the loader passes an entry with so many headers, and the pointer from below.
        let (info, found) = unsafe { (&*info, &mut *found.cast::<Range<usize>>()) };
        // SAFETY: the same.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let mut segments = headers.iter().filter(|it| it.p_type == libc::PT_LOAD).map(|it| {
            let start = (info.dlpi_addr + it.p_vaddr) as usize;
            start..start + it.p_memsz as usize
        });
        let own = segments.find(|segment| segment.contains(&(own_code as *const () as usize)));
        own.map(|own| *found = own).is_some().into()
    }
    let mut found = 0..0_usize;
    // SAFETY: the callback fills `found`.
    unsafe { libc::dl_iterate_phdr(Some(search), (&raw mut found).cast()) };
    found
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
fn frame_at(address: usize) -> Option<Frame> {
    let module = Module::at(address);
    let is_named = |start: &[u8]| {
        let name = module.as_ref().and_then(|it| it.file.file_name());
        name.is_some_and(|name| name.as_encoded_bytes().starts_with(start))
    };
    if is_named(b"libmpi") || is_named(b"libtransom") {
        return None;
    }
    let (mut has_symbols, mut found, is_of_system) = (false, None, is_named(b"libc.so"));
    backtrace::resolve(pointer(address), |symbol| {
        has_symbols = true;
        let name = symbol.name().map(|name| format!("{name:#}")).unwrap_or_default();
        if found.is_none() && !is_ours(&name, symbol.filename()) {
            found = Some(match (symbol.filename(), symbol.lineno()) {
                (Some(file), Some(line)) => {
                    (format!("{}:{line}", shortened(file).display()), Some(name))
                }
                _ => (format!("a line of {name} (compile with -g to see which)"), None),
            });
        }
    });
    let by_address =
        |it: &Module| (format!("{}+{:#x}", shortened(&it.file).display(), address - it.base), None);
    let (place, function) = if has_symbols { found } else { module.as_ref().map(by_address) }?;
    Some(Frame { place, function, is_of_system })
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
