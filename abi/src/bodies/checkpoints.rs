//! The checkpoints of `transom.h`, on memory that the program has divided among its ranks itself.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use transom_array::checkpoint::{Checkpoints, Contents};
use transom_array::{Block, MAX_AXES, Piece, Scalar, Span};
use transom_transport::locked;

use super::datatypes::constructors::order_of;
use crate::prelude::*;

/// What a handle stands for.
struct Open {
    blame: Blame,
    state: Mutex<State>,
}

struct State {
    checkpoints: Checkpoints,
    contents: Contents,
}

/// Numbers are not used twice, so a stale handle is always caught.
static NEXT_HANDLE: AtomicI32 = AtomicI32::new(1);
static OPEN: Lock<BTreeMap<i32, Arc<Open>>> = Lock::new(BTreeMap::new());

/// The arguments that say where a rank's part of an array is.
pub struct Placement {
    pub block: usize,
    pub datatype: Handle<Type>,
    pub ndims: i32,
    pub sizes: Integers,
    pub subsizes: Integers,
    pub starts: Integers,
    pub halos: Integers,
    pub order: i32,
    /// From Fortran, the `CFI_cdesc_t` of the block. Otherwise zero.
    pub descriptor: usize,
}

pub fn blame(handle: i32) -> Blame {
    OPEN.lock().get(&handle).map_or(Blame::Process, |open| open.blame)
}

fn with_state<T>(handle: i32, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    let Some(open) = OPEN.lock().get(&handle).cloned() else {
        bail!(Arg, "{handle} is not the handle of an open directory of checkpoints");
    };
    work(&mut locked(&open.state))
}

pub fn open(comm: Ref<Comm>, directory: PathBuf, keep: usize, handle: OutInt) -> Result<()> {
    handle.set(0)?;
    let mut checkpoints = Checkpoints::open(&comm, &directory)?;
    checkpoints.set_keep(keep)?;
    let state = Mutex::new(State { checkpoints, contents: Contents::default() });
    let number = NEXT_HANDLE.fetch_add(1, Relaxed);
    OPEN.lock().insert(number, Arc::new(Open { blame: comm.into(), state }));
    handle.set(number)
}

pub fn add(handle: i32, name: String, placement: Placement) -> Result<()> {
    with_state(handle, |State { checkpoints, contents }| {
        let piece = checkpoints.check_box(&name, placement.piece().map_err(Into::into))?;
        contents.arrays.retain(|(other, _)| *other != name);
        contents.arrays.push((name, piece));
        Ok(())
    })
}

impl Placement {
    fn piece(&self) -> Result<Piece> {
        let Some(axes) =
            usize::try_from(self.ndims).ok().filter(|axes| (1..=MAX_AXES).contains(axes))
        else {
            bail!(Dims, "an array has 1 to {MAX_AXES} dimensions, not {}", self.ndims);
        };
        let order = order_of(self.order)?;
        let datatype: Datatype = argument(self.datatype, "datatype")?;
        let Some(scalar) = datatype.as_primitive().and_then(Scalar::of) else {
            bail!(Type, "an array holds predefined numbers that NumPy has too, not {datatype:?}");
        };
        if self.descriptor != 0 {
            // SAFETY: every compiler's descriptor starts with the address and the element's size.
            let [_, bytes] =
                unsafe { *std::ptr::with_exposed_provenance::<[usize; 2]>(self.descriptor) };
            if bytes != scalar.bytes {
                let size = scalar.bytes;
                bail!(Type, "the array's elements have {bytes} bytes, but {datatype:?} has {size}");
            }
        }
        let read = |lens: Integers| lens.read_unsigned(axes, ErrorClass::Arg);
        let (shape, lens, starts) = (read(self.sizes)?, read(self.subsizes)?, read(self.starts)?);
        let halos = if self.halos.address() == 0 { vec![0; axes] } else { read(self.halos)? };
        if self.block == 0 && !lens.contains(&0) {
            bail!(Buffer, "`block` is a null pointer, or a Fortran array that is not contiguous");
        }
        let spans =
            starts.into_iter().zip(lens).map(|(start, len)| Span::range(start, len)).collect();
        // SAFETY: the program keeps the block until it closes the checkpoints, as `transom.h` demands.
        Ok(unsafe {
            Piece::new(scalar, shape, spans, Block { address: self.block, halos: &halos, order })
        }?)
    }
}

pub fn set_metadata(handle: i32, key: String, value: String) -> Result<()> {
    with_state(handle, |state| {
        state.contents.metadata.insert(key, value);
        Ok(())
    })
}

pub fn get_metadata(
    handle: i32,
    key: String,
    length: OutInt,
    value: OutText,
    found: OutInt,
) -> Result<()> {
    with_state(handle, |state| {
        let note = state.contents.metadata.get(&key);
        found.set(note.is_some())?;
        note.map_or(Ok(()), |note| value.set_sized(note, length))
    })
}

pub fn restore(handle: i32, step: OutInt) -> Result<()> {
    with_state(handle, |State { checkpoints, contents }| {
        let Some(restored) = checkpoints.restore(&contents.arrays)? else { return step.set(-1) };
        contents.metadata = restored.manifest.metadata;
        step.set(restored.manifest.step)
    })
}

pub fn save(handle: i32, step: u64) -> Result<()> {
    with_state(handle, |state| {
        Ok(state.checkpoints.save(Contents { step, ..state.contents.clone() })?)
    })
}

pub fn save_in_background(handle: i32, step: u64) -> Result<()> {
    with_state(handle, |state| {
        Ok(state.checkpoints.save_in_background(Contents { step, ..state.contents.clone() })?)
    })
}

pub fn wait(handle: i32) -> Result<()> {
    with_state(handle, |state| Ok(state.checkpoints.wait()?))
}

pub fn close(handle: OutInt) -> Result<()> {
    let number = handle.get() as i32;
    let saved = wait(number).map_err(|failure| failure.blame(blame(number)));
    let closed = OPEN.lock().remove(&number);
    drop(closed);
    handle.set(0).and(saved)
}
