//! `MPI_Datatype`.

use std::ops::Deref;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use transom_datatype::{Constructor, Primitive};

use crate::handle::kind;
use crate::prelude::*;

pub struct Type {
    core: Datatype,
    is_committed: AtomicBool,
    name: Lock<String>,
    attributes: Attributes,
}

/// An extension of MPICH's and Open MPI's, which prebuilt clients take for granted.
const C_FLOAT16: Constant = Constant::new("MPIX_C_FLOAT16", [Constant::ABSENT, 0x4c00_0246, 0x14a]);

/// The handle of each primitive, or the null handle where this face has none.
static PREDEFINED: LazyLock<Vec<Handle<Type>>> = LazyLock::new(|| {
    let place = |&primitive: &Primitive| {
        let constant = mpi::DATATYPES
            .iter()
            .chain([&C_FLOAT16])
            .find(|constant| constant.name == primitive.name() && constant.exists());
        let Some(handle) = constant.copied().map(Handle::of) else { return Handle::null() };
        let object = Type::committed_from(Datatype::of(primitive));
        object.set_object_name(primitive.name().into());
        handle.predefine(object);
        Scalar::register(handle, primitive);
        handle
    };
    // Open MPI's own, which no reduction takes.
    for (name, half) in [
        (mpi::TWO_COMPLEX, Primitive::Complex),
        (mpi::TWO_DOUBLE_COMPLEX, Primitive::DoubleComplex),
    ] {
        if let (true, Ok(pair)) = (name.exists(), Datatype::of(half).contiguous(2)) {
            let object = Type::committed_from(pair);
            object.set_object_name(name.name.into());
            Handle::of(name).predefine(object);
        }
    }
    Primitive::ALL.iter().map(place).collect()
});

impl Kind for Type {
    kind!(Type, "datatype", DATATYPE_NULL, Type);
    const LEAK: Option<&str> = Some("a datatype was never freed");

    fn predefine(_: Handle<Type>) -> Result<()> {
        LazyLock::force(&PREDEFINED);
        Ok(())
    }
}

impl Type {
    /// A type that is not committed.
    pub fn new(core: Datatype) -> Type {
        Type {
            core,
            is_committed: false.into(),
            name: Lock::default(),
            attributes: Attributes::default(),
        }
    }

    pub fn committed_from(core: Datatype) -> Type {
        Type { is_committed: true.into(), ..Type::new(core) }
    }

    pub fn predefined(primitive: Primitive) -> Handle<Type> {
        PREDEFINED[primitive as usize]
    }

    /// A handle to give a program for `datatype`: its predefined one, or else a new one, committed.
    pub fn handle_for(datatype: &Datatype) -> Result<Handle<Type>> {
        match datatype.as_primitive() {
            Some(primitive) => Ok(Type::predefined(primitive)),
            None if datatype.is_predefined() => Type::unnamed(datatype).inspect(|it| it.excuse()),
            None => Ok(Ref::new(Type::committed_from(datatype.clone()))?.handle()),
        }
    }

    /// The one handle of a Fortran kind or a value-index pair, which is never freed.
    fn unnamed(datatype: &Datatype) -> Result<Handle<Type>> {
        use Constructor::*;
        static KNOWN: Lock<Vec<Ref<Type>>> = Lock::new(Vec::new());
        let is_same = |known: &&Ref<Type>| match (known.contents(), datatype.contents()) {
            (F90Integer { range: a }, F90Integer { range: b }) => a == b,
            (F90Real { precision: p, range: a }, F90Real { precision: q, range: b })
            | (F90Complex { precision: p, range: a }, F90Complex { precision: q, range: b }) => {
                (p, a) == (q, b)
            }
            (ValueIndex { value: v, index: i }, ValueIndex { value: w, index: j }) => {
                (v, i) == (w, j)
            }
            _ => false,
        };
        let mut known = KNOWN.lock();
        if let Some(found) = known.iter().find(is_same) {
            return Ok(found.handle());
        }
        let made = Ref::new(Type::committed_from(datatype.clone()))?;
        known.push(made);
        Ok(made.handle())
    }

    /// Runs `callback` with a handle to `datatype`: `known`, unless the program has freed that.
    pub fn lend<R>(
        datatype: &Datatype,
        known: Handle<Type>,
        callback: impl FnOnce(Handle<Type>) -> R,
    ) -> Result<R> {
        if Type::table().pinned(known.number(), |object| object.is(datatype)) == Some(true) {
            return Ok(callback(known));
        }
        let handle = Type::handle_for(datatype)?;
        let result = callback(handle);
        if !datatype.is_predefined() {
            handle.remove()?;
        }
        Ok(result)
    }

    /// Runs the delete callbacks of the predefined types' attributes.
    pub fn clear_predefined_attributes() -> Result<()> {
        PREDEFINED.iter().filter_map(|handle| handle.find()).try_for_each(Attributes::clear)
    }

    pub fn commit(&self) {
        self.is_committed.store(true, Ordering::Relaxed);
    }

    pub fn is_committed(&self) -> bool {
        self.is_committed.load(Ordering::Relaxed)
    }

    /// The datatype, if it may describe data.
    #[inline]
    pub fn committed(&self) -> Result<Datatype> {
        if !self.is_committed.load(Ordering::Relaxed) {
            bail!(Type, "the datatype is not committed: call MPI_Type_commit first");
        }
        Ok(self.core.clone())
    }
}

impl Deref for Type {
    type Target = Datatype;

    #[inline]
    fn deref(&self) -> &Datatype {
        &self.core
    }
}

impl FromC<Handle<Type>> for Datatype {
    #[inline]
    fn from_c(handle: Handle<Type>, _: &'static str) -> Result<Datatype> {
        handle.get()?.committed()
    }
}

impl HasAttributes for Type {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl HasName for Type {
    fn object_name(&self) -> String {
        self.name.lock().clone()
    }

    fn set_object_name(&self, name: String) {
        *self.name.lock() = name;
    }
}
