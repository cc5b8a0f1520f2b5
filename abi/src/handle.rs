//! Handles as bodies see them: unchecked, checked, to be written, and in arrays.
//!
//! A handle stays in the word that C passed until its number is needed, which saves the commonest
//! calls from decoding it.

use std::marker::PhantomData;
use std::ops::Deref;

use crate::arguments::{FromC, Pointer};
use crate::errors::{Failure, Result, bail};
use crate::face::{Constant, Face};
use crate::table::{self, Slot, Table};
use transom_comm::{ErrorClass, check};

/// A kind of object that has handles.
pub trait Kind: Send + Sync + Sized + 'static {
    /// What messages call one.
    const NAME: &'static str;
    const NULL: Constant;
    /// The class of the error for a bad handle.
    const CLASS: ErrorClass;
    /// Its handles are pointers on the MPICH face too.
    const IS_POINTER: bool = false;

    /// What `--check` says of one that is left at the end, if anything.
    const LEAK: Option<&'static str> = None;

    fn table() -> &'static Table<Self>;

    /// Called when a handle is not found: places the predefined objects, or says why it cannot.
    fn predefine(_missing: Handle<Self>) -> Result<()> {
        Ok(())
    }
}

/// The items of a [`Kind`] that every kind has.
macro_rules! kind {
    ($object:ty, $name:literal, $null:ident, $class:ident) => {
        const NAME: &'static str = $name;
        const NULL: $crate::face::Constant = $crate::constants::$null;
        const CLASS: transom_comm::ErrorClass = transom_comm::ErrorClass::$class;

        #[inline]
        fn table() -> &'static $crate::table::Table<$object> {
            static TABLE: $crate::table::Table<$object> = $crate::table::Table::new();
            &TABLE
        }
    };
}
pub(crate) use kind;

/// A handle that has not been checked.
pub struct Handle<K>(usize, PhantomData<fn() -> K>);

impl<K> Clone for Handle<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Handle<K> {}

impl<K> PartialEq for Handle<K> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        if Face::has_objects() { self.0 == other.0 } else { self.0 as u32 == other.0 as u32 }
    }
}

impl<K: Kind> Handle<K> {
    #[inline]
    pub fn new(number: u32) -> Self {
        Handle::from_word(Face::encode(number))
    }

    /// The handle that C passes as `word`.
    #[inline(always)]
    pub fn from_word(word: usize) -> Self {
        Handle(word, PhantomData)
    }

    #[inline(always)]
    pub fn from_fortran(integer: i32) -> Self {
        Handle::new(Face::from_fortran(integer, K::NULL))
    }

    #[inline(always)]
    pub fn to_fortran(self) -> i32 {
        Face::to_fortran(self.0)
    }

    #[inline]
    pub fn of(predefined: Constant) -> Self {
        Handle::new(predefined.get() as u32)
    }

    #[inline]
    pub fn null() -> Self {
        Handle::of(K::NULL)
    }

    #[inline]
    pub fn number(self) -> u32 {
        Face::decode(self.0)
    }

    /// The number, if the program has made the object. An address gives none that is in use, but by chance.
    #[inline(always)]
    pub fn made_number(self) -> u32 {
        self.0 as u32
    }

    /// The handle as C has it: a callback's argument, or a variable to whose address it gets a pointer.
    /// Both supported machines are little-endian and pass an `int` in the low half of a word.
    #[inline]
    pub fn word(self) -> usize {
        if Face::has_objects() { self.0 } else { self.0 as u32 as usize }
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self == Handle::null()
    }

    #[inline]
    pub fn is_predefined(self) -> bool {
        table::is_predefined(self.number())
    }

    /// The object, if it is in the table now.
    #[inline]
    pub fn find(self) -> Option<Ref<K>> {
        K::table().find(self.number()).map(Ref)
    }

    /// The same, for a kind that has no predefined objects.
    #[inline(always)]
    pub fn find_made(self) -> Option<Ref<K>> {
        K::table().find_made(self.made_number()).map(Ref)
    }

    #[inline]
    pub fn get(self) -> Result<Ref<K>> {
        self.find().map_or_else(|| self.get_missing(), Ok)
    }

    #[cold]
    fn get_missing(self) -> Result<Ref<K>> {
        K::predefine(self)?;
        self.find().ok_or_else(|| self.invalid())
    }

    /// The failure that using this handle is, given that it is not in the table.
    pub fn invalid(self) -> Failure {
        invalid(self.number(), K::NAME, K::NULL, K::CLASS)
    }

    /// Takes the object out of the table, which makes every copy of the handle stale.
    #[inline(always)]
    pub fn remove(self) -> Result<K> {
        self.excuse();
        K::table().remove(self.number()).ok_or_else(|| self.invalid())
    }

    /// Tells `--check` that the program need not free it.
    #[inline]
    pub fn excuse(self) {
        K::LEAK.into_iter().for_each(|leak| check::freed(leak, self.number().into()));
    }

    pub fn predefine(self, object: K) {
        K::table().predefine(self.number(), object);
    }
}

#[cold]
fn invalid(number: u32, name: &str, null: Constant, class: ErrorClass) -> Failure {
    match number as i32 == null {
        true => Failure::new(class, format_args!("the {name} is {}", null.name)),
        false => Failure::new(
            class,
            format_args!("{number:#x} is no {name}: it has been freed, or was never made"),
        ),
    }
}

/// A checked handle, which dereferences to its object.
///
/// It lives for one call. The standard forbids freeing an object that another thread is calling with.
pub struct Ref<K: 'static>(&'static Slot<K>);

impl<K> Clone for Ref<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Ref<K> {}

impl<K: Kind> Ref<K> {
    /// Gives `object` a handle.
    #[inline(always)]
    pub fn new(object: K) -> Result<Ref<K>> {
        // Kinds begin at different generations, so that a handle of the wrong kind is seldom valid.
        let first_generation = (K::NULL.standard / 8 * 37) as u8;
        match K::table().insert(object, first_generation) {
            Some(slot) => {
                K::LEAK.into_iter().for_each(|leak| check::made(leak, slot.handle().into()));
                Ok(Ref(slot))
            }
            None => {
                bail!(NoMem, "all {} {} handles are in use: free some", table::CAPACITY, K::NAME)
            }
        }
    }

    #[inline]
    pub fn handle(self) -> Handle<K> {
        Handle::new(self.0.handle())
    }
}

impl<K> Deref for Ref<K> {
    type Target = K;

    #[inline]
    fn deref(&self) -> &K {
        // SAFETY: the slot was occupied when this call began, and only a call that frees the object
        // vacates it. Such a body uses no `Ref` afterwards.
        unsafe { self.0.value() }
    }
}

/// An array of handles. Its length is the one that the standard gives it.
pub struct Handles<K>(Pointer, PhantomData<fn() -> K>);

impl<K> Clone for Handles<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Handles<K> {}

impl<K: Kind> Handles<K> {
    #[inline]
    pub fn new(pointer: Pointer) -> Self {
        Handles(pointer, PhantomData)
    }

    /// The first `count` places.
    #[inline]
    pub fn places(self, count: usize) -> Result<impl ExactSizeIterator<Item = Out<K>> + Clone> {
        self.0.check_length(count)?;
        Ok((0..count).map(move |index| Out::new(self.0.offset(index * Out::<K>::width()))))
    }

    /// The first `count` handles, converted as a body's parameter of type `T` would be.
    pub fn read<T: FromC<Handle<K>>>(self, count: usize) -> Result<Vec<T>> {
        self.places(count)?.map(|place| T::from_c(place.peek(), self.0.name())).collect()
    }
}

/// A program's variable that holds or receives a handle.
pub struct Out<K>(Pointer, PhantomData<fn() -> K>);

impl<K> Clone for Out<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Out<K> {}

impl<K: Kind> Out<K> {
    #[inline]
    pub fn new(pointer: Pointer) -> Self {
        Out(pointer, PhantomData)
    }

    #[inline]
    fn width() -> usize {
        if K::IS_POINTER { 8 } else { Face::pick(8, 4, 8) }
    }

    #[inline]
    pub fn peek(self) -> Handle<K> {
        if !self.0.is_ordinary() {
            return Handle::null();
        }
        // SAFETY: the pointer is to a handle of this width.
        Handle::from_word(unsafe {
            if Self::width() == 8 { self.0.read(0) } else { self.0.read::<u32>(0) as usize }
        })
    }

    /// The object that the variable names.
    #[inline]
    pub fn get(self) -> Result<Ref<K>> {
        self.peek().get()
    }

    #[inline]
    pub fn set(self, handle: Handle<K>) {
        // SAFETY: the pointer is to a handle of this width, and was checked for null on its way to the body.
        unsafe {
            if Self::width() == 8 {
                self.0.write(0, handle.word())
            } else {
                self.0.write(0, handle.word() as u32)
            }
        }
    }

    #[inline]
    pub fn set_null(self) {
        self.set(Handle::null());
    }

    /// Gives `object` a handle and stores that.
    #[inline(always)]
    pub fn create(self, object: K) -> Result<()> {
        Ref::new(object).map(|made| self.set(made.handle()))
    }

    /// The object that the variable names, if a program may free it.
    pub fn get_freeable(self) -> Result<Ref<K>> {
        let object = self.get()?;
        if object.handle().is_predefined() {
            return Err(Failure::new(
                K::CLASS,
                format_args!("a predefined {} cannot be freed", K::NAME),
            ));
        }
        Ok(object)
    }

    /// Takes the object out of the table, and stores the null handle.
    pub fn free(self) -> Result<K> {
        let object = self.get_freeable()?.handle().remove()?;
        self.set_null();
        Ok(object)
    }
}

impl<K: Kind> FromC<Handle<K>> for Handle<K> {
    #[inline]
    fn from_c(handle: Handle<K>, _: &'static str) -> Result<Self> {
        Ok(handle)
    }
}

impl<K: Kind> FromC<Handle<K>> for Ref<K> {
    #[inline]
    fn from_c(handle: Handle<K>, _: &'static str) -> Result<Self> {
        handle.get()
    }
}

impl<K: Kind> FromC<Out<K>> for Out<K> {
    #[inline]
    fn from_c(out: Out<K>, _: &'static str) -> Result<Self> {
        out.0.check().map(|()| out)
    }
}

impl<K: Kind> FromC<Out<K>> for Option<Out<K>> {
    fn from_c(out: Out<K>, _: &'static str) -> Result<Self> {
        out.0.optional(out)
    }
}

impl<K: Kind> FromC<Handles<K>> for Handles<K> {
    #[inline]
    fn from_c(handles: Handles<K>, _: &'static str) -> Result<Self> {
        Ok(handles)
    }
}
