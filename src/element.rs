//! The types that can travel between processes.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::{PoisonError, RwLock};

use rustc_hash::{FxBuildHasher, FxHashMap};
use transom_datatype::{self as raw, Primitive, TypeError};

use crate::{Complex, Datatype};

const FITS: &str = "a Rust type's size fits in an isize";

/// Plain data that can be sent, received and stored: numbers, and arrays and structs of elements.
///
/// ```
/// #[derive(Clone, Copy, transom::Element)]
/// struct Particle {
///     position: [f64; 3],
///     id: u32,
/// }
/// ```
///
/// Another process may send any bytes, so `bool`, `char`, enums and references are not elements.
///
/// # Safety
/// Any bytes must make a valid value. The datatype must have the type's size as its extent, cover
/// every byte but the padding, and be the same object on each call. Use the derive.
#[diagnostic::on_unimplemented(
    note = "numbers, arrays of elements and structs with `#[derive(Element)]` are elements",
    note = "`bool`, `char`, enums and references are not, because a peer may send any bytes"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// What it is, if it is one number.
    #[doc(hidden)]
    const NUMBER: Option<Primitive> = None;

    /// The datatype of one element, from which others are built.
    fn datatype() -> Datatype<Self>;

    /// How one element lies in a file's view, if that can differ from how it lies in memory.
    #[doc(hidden)]
    fn stored() -> Option<raw::Datatype> {
        None
    }

    /// What it is in a checkpoint.
    #[doc(hidden)]
    fn saved() -> crate::Result<Saved> {
        match Self::NUMBER.and_then(transom_array::Scalar::of) {
            Some(scalar) => Ok(Saved { element: scalar.into(), shape: Vec::new() }),
            None => {
                transom_comm::bail!(Type, "NumPy has no type for {}", std::any::type_name::<Self>())
            }
        }
    }

    /// The value whose bytes are all zero.
    #[inline]
    fn zeroed() -> Self {
        // SAFETY: any bytes make a valid value.
        unsafe { std::mem::zeroed() }
    }
}

/// An element that is a buffer of one. An array is a buffer of its members instead.
pub trait NotArray: Element {}

/// An element that the standard has a name for.
pub trait Named: NotArray {
    const PRIMITIVE: Primitive;
}

macro_rules! named {
    ($($element:ty => $primitive:ident,)*) => {$(
        // SAFETY: it is a number with no padding, of the primitive's size.
        unsafe impl Element for $element {
            const NUMBER: Option<Primitive> = Some(Primitive::$primitive);

            #[inline]
            fn datatype() -> Datatype<Self> {
                Datatype::from_raw(raw::Datatype::of(Self::PRIMITIVE))
            }
        }

        impl NotArray for $element {}

        impl Named for $element {
            const PRIMITIVE: Primitive = {
                assert!(size_of::<Self>() == Primitive::$primitive.size());
                Primitive::$primitive
            };
        }
    )*};
}

named! {
    i8 => Int8,
    i16 => Int16,
    i32 => Int32,
    i64 => Int64,
    i128 => Integer16,
    isize => Int64,
    u8 => Uint8,
    u16 => Uint16,
    u32 => Uint32,
    u64 => Uint64,
    usize => Uint64,
    f32 => Float,
    f64 => Double,
    Complex<f32> => CFloatComplex,
    Complex<f64> => CDoubleComplex,
}

// SAFETY: an array is its members and nothing else.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    fn datatype() -> Datatype<Self> {
        described_once(|| T::datatype().raw().contiguous(N))
    }

    fn stored() -> Option<raw::Datatype> {
        Some(T::stored()?.contiguous(N).expect(FITS))
    }

    fn saved() -> crate::Result<Saved> {
        T::saved()
            .map(|Saved { element, shape }| Saved { element, shape: [vec![N], shape].concat() })
    }
}

/// Describes `T` on the first call only. A `static` would be shared by all types of a generic.
pub(crate) fn described_once<T: Element>(
    describe: impl FnOnce() -> Result<raw::Datatype, TypeError>,
) -> Datatype<T> {
    static KNOWN: RwLock<FxHashMap<TypeId, raw::Datatype>> =
        RwLock::new(FxHashMap::with_hasher(FxBuildHasher));
    let id = TypeId::of::<T>();
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner).get(&id).cloned();
    Datatype::from_raw(known.unwrap_or_else(|| {
        let described = describe().expect(FITS);
        KNOWN.write().unwrap_or_else(PoisonError::into_inner).entry(id).or_insert(described).clone()
    }))
}

/// One field of the struct `T`.
pub struct Field<T> {
    offset: usize,
    datatype: raw::Datatype,
    stored: fn() -> Option<raw::Datatype>,
    saved: fn() -> crate::Result<Saved>,
    of: PhantomData<T>,
}

impl<T> Field<T> {
    /// `_select` only names the field's type.
    pub fn new<F: Element>(offset: usize, _select: fn(&T) -> *const F) -> Self {
        Field {
            offset,
            datatype: F::datatype().into_raw(),
            stored: F::stored,
            saved: F::saved,
            of: PhantomData,
        }
    }
}

/// The datatype of a struct with these fields, in this order.
///
/// # Safety
/// They must be exactly the fields of `T`.
pub unsafe fn structure<T: Element>(fields: fn() -> Vec<Field<T>>) -> Datatype<T> {
    described_once(|| {
        let (offsets, types): (Vec<_>, Vec<_>) =
            fields().into_iter().map(|field| (field.offset as isize, field.datatype)).unzip();
        raw::Datatype::structure(&vec![1; types.len()], &offsets, &types)?
            .resized(0, size_of::<T>() as isize)
    })
}

/// How a struct with these fields lies in a file's view. Unless it `is_fixed` by `repr(C)`, the
/// compiler may order them as it likes, so they follow each other as declared, and then its padding.
pub fn stored_structure<T>(fields: Vec<Field<T>>, is_fixed: bool) -> Option<raw::Datatype> {
    let (mut offsets, mut types, mut end) = (Vec::new(), Vec::new(), 0);
    for field in fields {
        let (offset, datatype) = (field.offset, (field.stored)().unwrap_or(field.datatype));
        offsets.push(if is_fixed { offset } else { end } as isize);
        end += datatype.extent() as usize;
        types.push(datatype);
    }
    let extent = if is_fixed { size_of::<T>() } else { end.next_multiple_of(align_of::<T>()) };
    let stored = raw::Datatype::structure(&vec![1; types.len()], &offsets, &types);
    Some(stored.and_then(|stored| stored.resized(0, extent as isize)).expect(FITS))
}

/// A type in NumPy's terms: an array of numbers or records, which may have no axes.
pub struct Saved {
    pub(crate) element: transom_array::Element,
    pub(crate) shape: Vec<usize>,
}

/// A struct with these fields, as a record.
pub fn saved_structure<T>(fields: Vec<Field<T>>, names: &[&str]) -> crate::Result<Saved> {
    let field = |(field, name): (Field<T>, &&str)| {
        let Saved { element, shape } = (field.saved)()?;
        Ok(transom_array::Field { name: name.to_string(), offset: field.offset, element, shape })
    };
    let fields = fields.into_iter().zip(names).map(field).collect::<crate::Result<_>>()?;
    Ok(Saved {
        element: transom_array::Element::record(fields, size_of::<T>())?,
        shape: Vec::new(),
    })
}
