//! Error codes and classes (section 10.4).
//!
//! A code that the library returns is a class plus the place of its message in a small ring, so that
//! `MPI_Error_string` can name the call and the value. Those that programs add lie above
//! `MPI_ERR_LASTCODE`. Open MPI's leaves no room for a place, and its programs compare codes with
//! classes. So on that face a code is its class, and stands for the latest message of the class.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicI32, Ordering};

use transom_comm::ErrorClass;

use crate::constants as mpi;
use crate::errors::{Result, bail};
use crate::face::{Constant, Face};
use transom_transport::Lock;

/// Codes with a message lie between every class and `MPI_ERR_LASTCODE`.
const FIRST_CODE: i32 = 2048;
const CLASS_RANGE: i32 = 128;
const RING: usize = 111;

struct Recent {
    messages: [(i32, String); RING],
    next: usize,
}

static RECENT: Lock<Recent> =
    Lock::new(Recent { messages: [const { (0, String::new()) }; RING], next: 0 });

/// A class or code that the program has added.
struct Added {
    class: i32,
    text: Option<String>,
}

static ADDED: Lock<BTreeMap<i32, Added>> = Lock::new(BTreeMap::new());
static LAST_USED: AtomicI32 = AtomicI32::new(0);

fn has_places() -> bool {
    mpi::ERR_LASTCODE.get() > FIRST_CODE
}

/// A new code of `class` that stands for `message`.
pub fn record(class: ErrorClass, call: &str, message: impl Display) -> i32 {
    // Open MPI's programs do not know this class.
    let is_unknown = Face::current() == Face::OpenMpi && matches!(class, ErrorClass::Errhandler);
    let class = if is_unknown { ErrorClass::Arg } else { class };
    let class = mpi::ERROR_CLASSES
        .iter()
        .find(|constant| constant.name == class.name())
        .unwrap_or(&mpi::ERR_OTHER);
    let text = format!("{call} failed with {}: {message}", class.name);
    let mut recent = RECENT.lock();
    let place = recent.next;
    let code = class.get() + if has_places() { FIRST_CODE + place as i32 * CLASS_RANGE } else { 0 };
    recent.messages.iter_mut().filter(|(earlier, _)| *earlier == code).for_each(|it| it.0 = 0);
    recent.next = (place + 1) % RING;
    recent.messages[place] = (code, text);
    code
}

fn predefined_class(code: i32) -> Option<Constant> {
    let has_message =
        has_places() && (FIRST_CODE..FIRST_CODE + RING as i32 * CLASS_RANGE).contains(&code);
    let class = if has_message { code % CLASS_RANGE } else { code };
    mpi::ERROR_CLASSES
        .iter()
        .copied()
        .find(|constant| class == *constant && (class != 0 || code == 0))
}

pub fn class_of(code: i32) -> Result<i32> {
    match predefined_class(code).map(Constant::get).or_else(|| Some(ADDED.lock().get(&code)?.class))
    {
        Some(class) => Ok(class),
        None => bail!(Arg, "{code} is not an error code"),
    }
}

/// The name of the code's class, for reports.
pub fn class_name(code: i32) -> String {
    predefined_class(code).map_or_else(|| format!("error code {code}"), |class| class.name.into())
}

fn meaning(class: Constant) -> &'static str {
    match ErrorClass::ALL.iter().find(|known| known.name() == class.name) {
        Some(known) => known.meaning(),
        None if class.get() == mpi::SUCCESS => "no error",
        None if class.get() == mpi::ERR_LASTCODE => "the last predefined error code",
        None => "an error of the tool interface",
    }
}

pub fn text_of(code: i32) -> Result<String> {
    class_of(code)?;
    if let Some((_, message)) =
        RECENT.lock().messages.iter().find(|(recorded, _)| *recorded == code && code != 0)
    {
        return Ok(message.clone());
    }
    Ok(match predefined_class(code) {
        Some(class) => format!("{}: {}", class.name, meaning(class)),
        None => ADDED.lock().get(&code).and_then(|added| added.text.clone()).unwrap_or_default(),
    })
}

/// The value of the attribute `MPI_LASTUSEDCODE`.
pub fn last_used() -> &'static AtomicI32 {
    let added = ADDED.lock();
    let last_class = added.iter().rev().find(|(code, added)| **code == added.class);
    LAST_USED
        .store(last_class.map_or(mpi::ERR_LASTCODE.get(), |(class, _)| *class), Ordering::Relaxed);
    &LAST_USED
}

/// Adds a code of `class`, or else a class.
pub fn add(class: Option<i32>) -> Result<i32> {
    if let Some(class) = class
        && (class == 0 || class_of(class)? != class)
    {
        bail!(Arg, "{class} is not an error class");
    }
    let mut added = ADDED.lock();
    let code = added.last_key_value().map_or(mpi::ERR_LASTCODE.get(), |(last, _)| *last) + 1;
    added.insert(code, Added { class: class.unwrap_or(code), text: None });
    drop(added);
    last_used();
    Ok(code)
}

/// Removes an added code, or an added class.
pub fn remove(code: i32, is_class: bool) -> Result<()> {
    let what = if is_class { "class" } else { "code" };
    let mut added = ADDED.lock();
    let Some(entry) = added.get(&code).filter(|entry| (entry.class == code) == is_class) else {
        bail!(Arg, "{code} is not an error {what} that the program has added");
    };
    if entry.text.is_some() {
        bail!(Arg, "error {what} {code} still has a string: call MPI_Remove_error_string first");
    }
    if let Some((member, _)) =
        added.iter().find(|(other, entry)| entry.class == code && **other != code)
    {
        bail!(
            Arg,
            "error class {code} still has the code {member}: call MPI_Remove_error_code first"
        );
    }
    added.remove(&code);
    drop(added);
    last_used();
    Ok(())
}

/// Sets or removes the string of an added code.
pub fn set_text(code: i32, text: Option<String>) -> Result<()> {
    match ADDED.lock().get_mut(&code) {
        None => bail!(Arg, "{code} is not an error code that the program has added"),
        Some(Added { text: None, .. }) if text.is_none() => {
            bail!(Arg, "error code {code} has no string")
        }
        Some(added) => added.text = text,
    }
    Ok(())
}
