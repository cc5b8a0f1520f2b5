//! What the Python package asks of the library. It is private to the two, and may change.
//!
//! The package calls into the same `libmpi` as mpi4py does, so that a process has one engine.
//! Requests and replies are JSON, but for transfers, which must be quick. No error handler is called.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use transom_array::checkpoint::{self, Contents, Manifest, Pieces, add_block};
use transom_array::{
    Array, Axis, Block, Decomposition, Element, Piece, Share, Surroundings, Synchronization,
};
use transom_comm::{Call, Communicator, Error};
use transom_datatype::Order;

use super::checkpoints::{self, Held, OPEN, State, with_state};
use super::{ARRAYS, with_transfer};
use crate::prelude::*;
use crate::process::World;

/// How long Python's own thread waits for a transfer, deaf to Ctrl-C, before it hands that to another.
const PATIENCE: Duration = Duration::from_millis(50);

/// What a request is about, and so the ranks that make it together.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Subject {
    Process,
    World,
    Communicator(i32),
    Array(i32),
    Checkpoints(i32),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    /// The arguments of a collective call are wrong on this rank.
    Refuse {
        is_type: bool,
        message: String,
    },
    Join,
    Place,
    Create {
        element: String,
        axes: Vec<(usize, usize, usize, bool)>,
        is_fortran: bool,
        corners: bool,
    },
    Wrap {
        memory: Memory,
        halos: Vec<[usize; 2]>,
        periodic: Vec<bool>,
        corners: bool,
    },
    Gather {
        root: usize,
        whole: Option<Memory>,
    },
    Scatter {
        root: usize,
        whole: Option<Memory>,
    },
    Free(i32),
    Open {
        folder: Vec<u8>,
        keep: usize,
        levels: bool,
    },
    Save {
        step: u64,
        metadata: BTreeMap<String, String>,
        items: Vec<(String, Item)>,
        in_background: bool,
    },
    Restore {
        step: Option<u64>,
        items: Vec<(String, Item)>,
    },
    /// Lets go of the rows that a restore has left.
    Forget(i32),
    List,
    IsDue(f64),
    Wait(i32),
    Close(i32),
    Load {
        folder: Vec<u8>,
        step: Option<u64>,
    },
}

/// A NumPy array, and its place in a distributed one.
#[derive(Deserialize)]
struct Memory {
    element: String,
    address: usize,
    lens: Vec<usize>,
    strides: Vec<isize>,
    shape: Vec<usize>,
    starts: Vec<usize>,
    is_fortran: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Item {
    Array(i32),
    Block(Memory),
    Replicated(Memory),
    Records(Memory),
    Part(Memory),
}

fn order(is_fortran: bool) -> Order {
    if is_fortran { Order::Fortran } else { Order::C }
}

impl Memory {
    fn piece(self, share: Share) -> transom_comm::Result<Piece> {
        let block = Block::new(self.address, &self.starts, &self.lens, self.strides)?;
        // SAFETY: the package keeps the NumPy array while it is used, and checks that it is writable.
        unsafe {
            Piece::new(
                Element::parse(&self.element)?,
                self.shape,
                order(self.is_fortran),
                share,
                block,
            )
        }
    }
}

fn pieces_of(items: Vec<(String, Item)>) -> transom_comm::Result<Pieces> {
    let mut pieces = Pieces::new();
    for (name, item) in items {
        let piece = match item {
            // SAFETY: the package keeps the array while it is used.
            Item::Array(handle) => unsafe { ARRAYS.get(handle)?.piece() },
            Item::Block(memory) => memory.piece(Share::Boxes)?,
            Item::Replicated(memory) => memory.piece(Share::Replicated)?,
            Item::Records(memory) => memory.piece(Share::List)?,
            Item::Part(memory) => memory.piece(Share::Part)?,
        };
        add_block(&mut pieces, &name, piece)?;
    }
    Ok(pieces)
}

impl Subject {
    fn communicator(self) -> Result<Communicator> {
        let handle = match self {
            Subject::Array(handle) => return Ok(ARRAYS.get(handle)?.communicator().clone()),
            Subject::Communicator(integer) => Handle::<Comm>::from_fortran(integer),
            _ => World::current().map(|_| Handle::of(mpi::COMM_WORLD))?,
        };
        let comm = handle.get()?;
        Ok(Communicator::clone(&comm))
    }

    fn agree<T>(self, outcome: transom_comm::Result<T>) -> Result<T> {
        match self {
            Subject::Process => Ok(outcome?),
            Subject::Checkpoints(handle) => {
                with_state(handle, |state| Ok(state.checkpoints.agree(outcome)?))
            }
            _ => Ok(self.communicator()?.local().agree(outcome)?),
        }
    }

    fn handle(self) -> i32 {
        if let Subject::Array(handle) | Subject::Checkpoints(handle) = self { handle } else { 0 }
    }
}

impl Request {
    fn name(&self) -> &'static str {
        match self {
            Request::Create { .. } | Request::Wrap { .. } => "transom.Array",
            Request::Gather { .. } => "transom.Array.gather",
            Request::Scatter { .. } => "transom.Array.scatter",
            Request::Open { .. } => "transom.Checkpoints",
            Request::Save { .. } => "transom.Checkpoints.save",
            Request::Restore { .. } => "transom.Checkpoints.restore",
            Request::List => "transom.Checkpoints.list",
            Request::Wait(_) | Request::Close(_) => "transom.Checkpoints.wait",
            _ => "transom",
        }
    }

    fn carry_out(self, subject: Subject) -> Result<Value> {
        let handle = subject.handle();
        let whole =
            |memory: Option<Memory>| memory.map(|it| it.piece(Share::Replicated)).transpose();
        let path = |bytes| PathBuf::from(OsString::from_vec(bytes));
        Ok(match self {
            Request::Refuse { message, .. } => bail!(Arg, "{message}"),
            Request::Join if World::has_begun() => json!(false),
            Request::Join => World::begin(mpi::THREAD_MULTIPLE.get()).map(|()| json!(true))?,
            Request::Place => {
                Subject::World.communicator().map(|world| json!([world.rank(), world.size()]))?
            }
            Request::Create { element, axes, is_fortran, corners } => {
                let records = || {
                    Error::new(ErrorClass::Type, "an array with halos holds numbers, not records")
                };
                let scalar = subject.agree(
                    Element::parse(&element).and_then(|it| it.scalar().ok_or_else(records)),
                )?;
                let axis =
                    |(len, ranks, halo, periodic)| Axis { len, ranks, cycle: None, halo, periodic };
                let split = Decomposition {
                    axes: axes.into_iter().map(axis).collect(),
                    order: order(is_fortran),
                    corners,
                };
                keep(
                    Array::new(
                        &subject.communicator()?,
                        scalar,
                        split,
                        Synchronization::default(),
                    )?
                    .0,
                )
            }
            Request::Wrap { memory, halos, periodic, corners } => {
                let given = memory
                    .piece(Share::Boxes)
                    .map(|piece| (piece, Surroundings { halos, periodic, corners }));
                // SAFETY: the package keeps the NumPy array, which includes the halos, until it frees this one.
                keep(unsafe { Array::wrap(&subject.communicator()?, given) }?)
            }
            Request::Gather { root, whole: memory } => {
                json!(ARRAYS.get(handle)?.gather(root, whole(memory))?)
            }
            Request::Scatter { root, whole: memory } => {
                // SAFETY: Rust has no references to the cells of this array.
                unsafe { ARRAYS.get(handle)?.scatter(root, whole(memory)) }?;
                Value::Null
            }
            Request::Free(handle) => json!(ARRAYS.remove(handle).map(drop)?),
            Request::Open { folder, keep, levels } => {
                let state = State::open(&subject.communicator()?, &path(folder), keep)?;
                if subject.communicator()?.broadcast_value(u8::from(levels), 0)? == 1 {
                    transom_transport::locked(&state).checkpoints.use_levels()?;
                }
                json!(OPEN.insert(state, Blame::Process))
            }
            Request::IsDue(seconds) => json!(checkpoints::is_due(handle, seconds)?),
            Request::Save { step, metadata, items, in_background } => {
                let arrays = subject.agree(pieces_of(items))?;
                json!(with_state(handle, |it| checkpoints::write(
                    &mut it.checkpoints,
                    step,
                    metadata,
                    arrays,
                    in_background
                ))?)
            }
            Request::Restore { step, items } => {
                let arrays = subject.agree(pieces_of(items))?;
                with_state(handle, |state| restore(state, step, arrays))?
            }
            Request::Forget(handle) => with_state(handle, |state| {
                state.held.clear();
                Ok(Value::Null)
            })?,
            Request::List => {
                let found = with_state(handle, |state| Ok(state.checkpoints.list()?))?;
                found.iter().map(|(folder, manifest)| describe(folder, manifest)).collect()
            }
            Request::Wait(handle) => json!(checkpoints::wait(handle)?),
            Request::Close(handle) => {
                json!(checkpoints::wait(handle).and(OPEN.remove(handle).map(drop))?)
            }
            Request::Load { folder, step } => {
                let found = checkpoint::find(&path(folder), step)?;
                json!([
                    describe(&found.folder, &found.manifest),
                    found.skipped.iter().map(Error::to_string).collect::<Vec<_>>()
                ])
            }
        })
    }
}

fn keep(array: Array) -> Value {
    let (block, address) = (array.block().clone(), array.address());
    let (starts, rank) =
        (Vec::from_iter(block.spans.iter().map(|span| span.start)), array.communicator().rank());
    let handle = ARRAYS.insert(array, Blame::Process);
    json!({"handle": handle, "rank": rank, "address": address, "starts": starts, "lens": block.lens(), "strides": block.strides})
}

fn describe(folder: &Path, manifest: &Manifest) -> Value {
    json!({"folder": folder.as_os_str().as_encoded_bytes(), "manifest": manifest})
}

/// Gives the checkpoint, and the address and number of each list's rows.
fn restore(state: &mut State, step: Option<u64>, arrays: Pieces) -> Result<Value> {
    state.contents.arrays = arrays;
    let restored = state.restore(step);
    state.contents = Contents::default();
    let lists = state.held.iter().filter_map(|(name, held)| match held {
        Held::Rows(rows) => Some((name, [rows.bytes.as_ptr().expose_provenance(), rows.count])),
        Held::Array(_) => None,
    });
    Ok(json!(
        restored?
            .map(|found| (describe(&found.folder, &found.manifest), BTreeMap::from_iter(lists)))
    ))
}

/// The reply that stands for an outcome.
pub fn reply(outcome: Result<Value>) -> String {
    match outcome.map_err(Error::from) {
        Ok(value) => json!({"value": value}),
        Err(error) => json!({"class": error.class().name(), "message": error.to_string()}),
    }
    .to_string()
}

/// The subject is apart from the request, so that all ranks hear of a request that is wrong on one.
pub fn call(subject: &str, request: &str) -> Result<Value> {
    let invalid = |cause: serde_json::Error| {
        let text = cause.to_string();
        Error::new(ErrorClass::Arg, text.rsplit_once(" at line ").map_or(&*text, |parts| parts.0))
    };
    let subject: Subject = serde_json::from_str(subject).map_err(invalid)?;
    let request =
        serde_json::from_str(request).map_err(invalid).and_then(|request| match request {
            Request::Refuse { is_type: true, message } => {
                Err(Error::new(ErrorClass::Type, message))
            }
            Request::Refuse { message, .. } => Err(Error::new(ErrorClass::Arg, message)),
            _ => Ok(request),
        });
    let _call = Call::enter(request.as_ref().map_or("transom", Request::name));
    subject.agree(request)?.carry_out(subject)
}

const BEGIN: i32 = 1;
const END: i32 = 2;
const PATIENT: i32 = 4;
const REDISTRIBUTE: i32 = 8;

/// Takes the `steps` of a transfer, and gives those that it has left for a patient caller.
pub fn transfer(steps: i32, handles: &[i32]) -> Result<i32> {
    let (is_patient, is_redistribution) = (steps & PATIENT != 0, steps & REDISTRIBUTE != 0);
    let _call = Call::enter(if is_redistribution {
        "transom.Array.redistribute_from"
    } else {
        "transom.exchange_halos"
    });
    with_transfer(handles, is_redistribution, |transfer| {
        if steps & BEGIN != 0 {
            if !is_patient && !transfer.is_planned() {
                return Ok(steps);
            }
            // SAFETY: Rust has no references to the cells of these arrays.
            unsafe { transfer.begin() }?;
        }
        let has_ended =
            steps & END == 0 || transfer.end((!is_patient).then(|| Instant::now() + PATIENCE))?;
        Ok(if has_ended { 0 } else { steps & !BEGIN })
    })
}
