//! How values are stored in a file (section 14.5).

use std::ops::Range;
use std::sync::{Arc, Mutex};

use transom_comm::{Result, bail};
use transom_datatype::{Buffer, Datatype, Primitive, external32};
use transom_transport::locked;

/// A representation that the program defines.
///
/// Values are numbered as the scalars of the buffer's type signature.
pub trait Converter: Send + Sync {
    /// The bytes that a scalar takes in the file.
    fn size_of(&self, scalar: Primitive) -> Result<usize>;
    /// Fills `stored` with the file's form of some `scalars` of `buffer`.
    fn encode(&self, buffer: &Buffer, scalars: Range<usize>, stored: &mut [u8]) -> Result<()>;
    /// Sets some `scalars` of `buffer` from their form in the file, which it may overwrite.
    fn decode(&self, buffer: &Buffer, scalars: Range<usize>, stored: &mut [u8]) -> Result<()>;
}

/// How values are stored in a file.
#[derive(Clone)]
pub enum Representation {
    /// As in memory.
    Native,
    /// The implementation's choice, which is as in memory.
    Internal,
    /// Big-endian, in the standard's fixed sizes.
    External32,
    /// By a registered converter, under its name.
    Registered(Arc<str>, Arc<dyn Converter>),
}

static REGISTERED: Mutex<Vec<Representation>> = Mutex::new(Vec::new());

/// Equal amounts of data in memory and in the file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stretch {
    pub native: usize,
    pub stored: usize,
}

impl Representation {
    /// The representation of this name. The standard's own are found in any case.
    pub fn named(name: &str) -> Result<Representation> {
        match Self::find(&locked(&REGISTERED), name) {
            Some(found) => Ok(found),
            None => bail!(
                UnsupportedDatarep,
                "{name:?} is not native, internal, external32 or a registered representation"
            ),
        }
    }

    /// Adds a representation for the rest of the process's life.
    pub fn register(name: &str, converter: Arc<dyn Converter>) -> Result<()> {
        let mut registered = locked(&REGISTERED);
        if Self::find(&registered, name).is_some() {
            bail!(DupDatarep, "there already is a representation named {name:?}");
        }
        registered.push(Self::Registered(name.into(), converter));
        Ok(())
    }

    fn find(registered: &[Representation], name: &str) -> Option<Representation> {
        let mut standard = [Self::Native, Self::Internal, Self::External32].into_iter();
        (standard.find(|known| known.name().eq_ignore_ascii_case(name)))
            .or_else(|| registered.iter().find(|known| known.name() == name).cloned())
    }

    /// The name that [`Representation::named`] takes.
    pub fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
            Self::Registered(name, _) => name,
        }
    }

    pub(crate) fn is_native(&self) -> bool {
        matches!(self, Self::Native | Self::Internal)
    }

    /// `datatype` as it lies in the file.
    pub fn file_type(&self, datatype: &Datatype) -> Result<Datatype> {
        if self.is_native() {
            return Ok(datatype.clone());
        }
        datatype.in_representation(|scalar| self.size_of(scalar))
    }

    fn size_of(&self, scalar: Primitive) -> Result<usize> {
        match self {
            Self::Native | Self::Internal => Ok(scalar.size()),
            Self::External32 => Ok(scalar.external_size()),
            Self::Registered(name, converter) => match converter.size_of(scalar)? {
                0 if scalar.size() > 0 => bail!(Conversion, "{name:?} gives {scalar} no extent"),
                size => Ok(size),
            },
        }
    }

    /// The bytes that `buffer` takes in the file.
    pub(crate) fn stored_len(&self, buffer: &Buffer) -> Result<usize> {
        match self {
            Self::Native | Self::Internal => Ok(buffer.len()),
            _ => Ok(self.file_type(buffer.datatype())?.checked_len(buffer.count())?),
        }
    }

    /// The whole scalars from packed offset `from` of `buffer` that fit in `room` bytes of the file.
    pub(crate) fn measure(&self, buffer: &Buffer, from: usize, room: usize) -> Result<Stretch> {
        let left = buffer.len() - from;
        if self.is_native() {
            return Ok(Stretch { native: left.min(room), stored: left.min(room) });
        }
        let mut stretch = Stretch::default();
        for (scalar, count) in buffer.datatype().signature(from) {
            let size = self.size_of(scalar)?;
            let fit = ((left - stretch.native) / scalar.size()).min((room - stretch.stored) / size);
            stretch.native += fit.min(count) * scalar.size();
            stretch.stored += fit.min(count) * size;
            if fit < count {
                break;
            }
        }
        Ok(stretch)
    }

    /// Fills `stored` from the measured packed `bytes` of `buffer`.
    pub(crate) fn encode(
        &self,
        buffer: &Buffer,
        bytes: Range<usize>,
        stored: &mut [u8],
    ) -> Result<()> {
        match self {
            Self::Native | Self::Internal => buffer.pack(bytes.start, stored),
            Self::External32 => _ = external32::encode(buffer, bytes.start, stored)?,
            Self::Registered(_, with) => with.encode(buffer, scalars(buffer, bytes), stored)?,
        }
        Ok(())
    }

    /// Sets the measured packed `bytes` of `buffer` from `stored`.
    pub(crate) fn decode(
        &self,
        buffer: &Buffer,
        bytes: Range<usize>,
        stored: &mut [u8],
    ) -> Result<()> {
        match self {
            Self::Native | Self::Internal => buffer.unpack(bytes.start, stored),
            Self::External32 => _ = external32::decode(buffer, bytes.start, stored),
            Self::Registered(_, with) => with.decode(buffer, scalars(buffer, bytes), stored)?,
        }
        Ok(())
    }
}

fn scalars(buffer: &Buffer, bytes: Range<usize>) -> Range<usize> {
    let before =
        |bytes| buffer.datatype().elements_in(bytes).expect("stretches hold whole scalars");
    before(bytes.start)..before(bytes.end)
}
