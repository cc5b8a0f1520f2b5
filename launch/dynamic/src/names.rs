//! Published names (section 11.9.4), which all jobs of one user can look up.
//!
//! Each is a file that only the user can read. Its publisher holds a lock on it, so what a
//! crashed process leaves behind counts as not published.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use siphasher::sip::SipHasher24;
use transom_comm::{Error, ErrorClass, Result, bail, settings};
use transom_transport::locked;

/// A look-up holds the lock of a stale file for a moment.
const ATTEMPTS: usize = 20;
const PAUSE: Duration = Duration::from_millis(2);

/// The port and the locked file of each service that this process has published.
static PUBLISHED: Mutex<BTreeMap<String, (String, File)>> = Mutex::new(BTreeMap::new());

fn folder() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache"))).unwrap_or_default();
    settings::NAMES.text().map_or_else(|| cache.join("transom/names"), PathBuf::from)
}

fn path_of(service: &str) -> PathBuf {
    folder().join(format!("{:016x}", SipHasher24::new().hash(service.as_bytes())))
}

/// The service's file, locked, unless somebody else has it.
fn claim(service: &str) -> io::Result<Option<File>> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder())?;
    let (path, mut options) = (path_of(service), OpenOptions::new());
    options.write(true).create(true).mode(0o600);
    for _ in 0..ATTEMPTS {
        let file = options.open(&path)?;
        match file.try_lock() {
            // Its last publisher may have removed it since it was opened.
            Ok(()) if file.metadata()?.nlink() > 0 => return Ok(Some(file)),
            Ok(()) | Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(None)
}

/// Makes [`look_up`] give `port` for `service`, until it is unpublished or this process ends.
pub fn publish(service: &str, port: &str) -> Result<()> {
    let write = |mut file: File| {
        file.set_len(0)?;
        file.write_all(format!("{port}\n").as_bytes())?;
        file.sync_data().map(|()| file)
    };
    match claim(service).and_then(|file| file.map(write).transpose()) {
        Ok(Some(file)) => _ = locked(&PUBLISHED).insert(service.into(), (port.into(), file)),
        Ok(None) => bail!(Service, "the service {service:?} is published already"),
        Err(cause) => bail!(Service, "cannot publish {service:?} in {:?}: {cause}", folder()),
    }
    Ok(())
}

/// Withdraws what this process has published.
pub fn unpublish(service: &str, port: &str) -> Result<()> {
    let mut published = locked(&PUBLISHED);
    if published.get(service).is_none_or(|(known, _)| known != port) {
        bail!(Service, "this process has not published that port as {service:?}");
    }
    // Without its lock, a file that stays does no harm.
    let _ = fs::remove_file(path_of(service));
    published.remove(service);
    Ok(())
}

/// The port that is published as `service`.
pub fn look_up(service: &str) -> Result<String> {
    let read = || {
        let file = File::open(path_of(service)).ok()?;
        let mut text = String::new();
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(())?;
        file.take(4096).read_to_string(&mut text).ok()?;
        text.strip_suffix('\n').map(String::from)
    };
    read().ok_or_else(|| {
        let text = format!("no service {service:?} is published in {:?}", folder());
        Error::new(ErrorClass::Name, text)
    })
}
