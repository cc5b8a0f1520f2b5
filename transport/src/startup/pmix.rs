//! PMIx, through the system's `libpmix`, which is loaded only under a launcher that speaks it.
//!
//! It uses only the calls and layouts that versions 3 to 5 share. No fence collects data, so a
//! server fetches a rank's values when they are first asked for.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::mapping::layout_in;
use super::store::Store;
use crate::library::Library;
use crate::{Error, Layout, Result, locked};

const LIBRARY: &str = "libpmix.so.2";
/// The rank that has the facts of the whole job.
const WILDCARD: u32 = u32::MAX - 1;
const GLOBAL_SCOPE: u8 = 3;
/// How long a get waits for a rank that has yet to start. Slurm gives a fence as long.
const GET_SECONDS: usize = 300;
const RETRY_PAUSE: Duration = Duration::from_millis(10);
const NOT_FOUND: c_int = -46;

// The types of values.
const BOOL: u16 = 1;
const STRING: u16 = 3;
const INT: u16 = 6;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;

#[derive(Clone, Copy)]
#[repr(C)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    /// A number, or a pointer and perhaps a length.
    data: [usize; 3],
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn new(name: &str, kind: u16, number: usize) -> Info {
        let mut key = [0; 512];
        key[..name.len()].copy_from_slice(name.as_bytes());
        Info { key, flags: 0, value: Value { kind, data: [number, 0, 0] } }
    }
}

/// A value that has been fetched.
enum Datum {
    Number(usize),
    Bytes(Vec<u8>),
    Other,
}

struct Calls {
    init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(
        *const Proc,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

pub(super) struct Client {
    calls: Calls,
    me: Proc,
    size: usize,
    /// A session may begin after the last has ended, and then initialises again.
    is_initialised: Mutex<bool>,
    has_fenced: AtomicBool,
}

impl Client {
    pub fn new() -> Result<Client> {
        let load = || {
            let library = Library::load(LIBRARY)?;
            // SAFETY: these are the signatures of `pmix.h`.
            Result::Ok(unsafe {
                Calls {
                    init: library.function("PMIx_Init")?,
                    finalize: library.function("PMIx_Finalize")?,
                    abort: library.function("PMIx_Abort")?,
                    put: library.function("PMIx_Put")?,
                    commit: library.function("PMIx_Commit")?,
                    fence: library.function("PMIx_Fence")?,
                    get: library.function("PMIx_Get")?,
                    error_string: library.function("PMIx_Error_string")?,
                }
            })
        };
        let calls = load().map_err(unusable)?;
        let mut client = Client {
            calls,
            me: Proc { namespace: [0; 256], rank: 0 },
            size: 0,
            is_initialised: true.into(),
            has_fenced: false.into(),
        };
        client.me = client.connect().map_err(unusable)?;
        match client.fact(WILDCARD, "pmix.job.size")? {
            Datum::Number(size) if size > client.rank() => Ok(Client { size, ..client }),
            _ => Err(Error::Launcher("PMIx gives no size for the job".into())),
        }
    }

    /// Without a server it sets up a job of one and reports an error, which is thus fatal.
    fn connect(&self) -> Result<Proc> {
        let mut me = self.me;
        // SAFETY: the call fills `me`, and takes no list.
        let init = || unsafe { (self.calls.init)(&mut me, null(), 0) };
        let status = crate::threads::without_signals(init);
        self.check("PMIx_Init", status.map_err(Error::trying_to("block signals"))?).map(|()| me)
    }

    fn check(&self, call: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it gives static text for any number.
        let cause = unsafe { CStr::from_ptr((self.calls.error_string)(status)) };
        Err(Error::Launcher(format!("{call} has failed with {}", cause.to_string_lossy())))
    }

    /// What the launcher has told this process at its start.
    fn fact(&self, rank: u32, key: &str) -> Result<Datum> {
        self.fetch(rank, key, Info::new("pmix.optional", BOOL, 1), Duration::ZERO)
    }

    /// Asks again for a missing key, until its `patience` is over.
    fn fetch(&self, rank: u32, key: &str, directive: Info, patience: Duration) -> Result<Datum> {
        let (owner, name, mut found) = (Proc { rank, ..self.me }, text(key), null_mut());
        let start = Instant::now();
        let status = loop {
            // SAFETY: all arguments outlive the call.
            match unsafe { (self.calls.get)(&owner, name.as_ptr(), &directive, 1, &mut found) } {
                NOT_FOUND if start.elapsed() < patience => std::thread::sleep(RETRY_PAUSE),
                status => break status,
            }
        };
        self.check(&format!("PMIx_Get of {key}"), status)?;
        // SAFETY: on success the value, and what its type says that it points to, are ours and
        // come from `malloc`. Not all versions have a function that frees them.
        unsafe {
            let Some(&Value { kind, data: [word, len, _] }) = found.as_ref() else {
                return Ok(Datum::Other);
            };
            libc::free(found.cast());
            let start = std::ptr::with_exposed_provenance_mut::<u8>(word);
            let bytes = match kind {
                UINT32 | INT => return Ok(Datum::Number(word as u32 as usize)),
                STRING if word != 0 => CStr::from_ptr(start.cast()).to_bytes().to_vec(),
                BYTE_OBJECT if word != 0 => std::slice::from_raw_parts(start, len).to_vec(),
                _ => return Ok(Datum::Other),
            };
            libc::free(start.cast());
            Ok(Datum::Bytes(bytes))
        }
    }
}

fn unusable(error: Error) -> Error {
    let cause = if let Error::Launcher(cause) = error { cause } else { error.to_string() };
    Error::Launcher(format!(
        "PMIX_NAMESPACE shows that it speaks PMIx, but: {cause}. Put its own libpmix in \
         LD_LIBRARY_PATH, or use Transom's mpiexec or `srun --mpi=pmi2`"
    ))
}

fn text(key: &str) -> CString {
    CString::new(key).expect("keys are our own")
}

impl Store for Client {
    fn rank(&self) -> usize {
        self.me.rank as usize
    }

    fn size(&self) -> usize {
        self.size
    }

    fn layout(&self) -> Result<Option<Layout>> {
        if let Ok(Datum::Bytes(mapping)) = self.fact(WILDCARD, "pmix.anlmap")
            && let Some(layout) = layout_in(&String::from_utf8_lossy(&mapping), self.size)
        {
            return Ok(Some(layout));
        }
        let host = |rank| match self.fact(rank as u32, "pmix.nodeid") {
            Ok(Datum::Number(host)) => Some(host),
            _ => None,
        };
        Ok((0..self.size).map(host).collect())
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let data = [value.as_ptr().expose_provenance(), value.len(), 0];
        let (name, mut value) = (text(key), Value { kind: BYTE_OBJECT, data });
        // SAFETY: it copies the key and the bytes.
        self.check("PMIx_Put", unsafe { (self.calls.put)(GLOBAL_SCOPE, name.as_ptr(), &mut value) })
    }

    fn can_get_early(&self) -> bool {
        !self.has_fenced.load(Relaxed)
    }

    fn fence(&self) -> Result<()> {
        self.has_fenced.store(true, Relaxed);
        // SAFETY: it takes nothing.
        self.check("PMIx_Commit", unsafe { (self.calls.commit)() })?;
        // SAFETY: no list means the whole job. Slurm would collect data even if told not to.
        self.check("PMIx_Fence", unsafe { (self.calls.fence)(null(), 0, null(), 0) })
    }

    fn get(&self, rank: usize, key: &str) -> Result<Vec<u8>> {
        let mut is_initialised = locked(&self.is_initialised);
        if !*is_initialised {
            *is_initialised = self.connect().map(|_| true)?;
        }
        let limit = Info::new("pmix.timeout", INT, GET_SECONDS);
        // Before a fence, a server may deny a key whose rank has yet to commit.
        let seconds = if self.can_get_early() { GET_SECONDS } else { 0 };
        match self.fetch(rank as u32, key, limit, Duration::from_secs(seconds as u64))? {
            Datum::Bytes(bytes) => Ok(bytes),
            _ => Err(Error::Launcher(format!("it garbled `{key}`"))),
        }
    }

    fn kills_unfinalized(&self) -> bool {
        true
    }

    fn finalize(&self) {
        if std::mem::take(&mut *locked(&self.is_initialised)) {
            // SAFETY: it is initialised, and the lock keeps other calls out.
            unsafe { (self.calls.finalize)(null(), 0) };
        }
    }

    fn abort(&self, code: i32) {
        // SAFETY: no list means the whole job. Without a connection it fails cleanly.
        unsafe { (self.calls.abort)(code, c"".as_ptr(), null(), 0) };
    }
}
