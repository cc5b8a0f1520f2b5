//! Attribute caching (section 7.7) and names, for communicators, datatypes and windows alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::handle::kind;
use crate::prelude::*;
use crate::shared::{Counted, References, Shared};

/// A kind of object that caches attributes.
pub trait HasAttributes: Kind {
    /// The keys whose values the library supplies.
    const PREDEFINED_KEYS: &[Constant] = &[];

    fn attributes(&self) -> &Attributes;

    /// What `MPI_*_get_attr` stores for one of `PREDEFINED_KEYS`, if it is set.
    fn predefined_attribute(&self, _key: i32) -> Option<usize> {
        None
    }
}

/// A kind of object that a program can name.
pub trait HasName: Kind {
    fn object_name(&self) -> String;
    fn set_object_name(&self, name: String);
}

pub struct Keyval {
    /// The `Kind::NAME` of the objects that it is for.
    kind: &'static str,
    copy: Callback,
    delete: Callback,
    state: usize,
    language: Language,
    references: References,
}

/// How a key's callbacks take their arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Fortran,
    /// With default integers for values, which are the low halves of ours.
    OldFortran,
}

/// What an attribute holds (section 19.3.7).
#[derive(Clone)]
pub enum Value {
    Pointer(usize),
    /// Set in Fortran. C gets its address.
    Integer(Arc<i64>),
}

impl Value {
    pub fn for_c(&self) -> usize {
        match self {
            Value::Pointer(address) => *address,
            Value::Integer(integer) => Arc::as_ptr(integer).expose_provenance(),
        }
    }

    pub fn for_fortran(&self) -> i64 {
        match self {
            Value::Pointer(address) => *address as i64,
            Value::Integer(integer) => **integer,
        }
    }
}

impl Kind for Keyval {
    kind!(Keyval, "attribute key", KEYVAL_INVALID, Keyval);
}

impl Counted for Keyval {
    fn references(&self) -> &References {
        &self.references
    }
}

impl Keyval {
    pub fn new<K: HasAttributes>(copy: Callback, delete: Callback, state: usize) -> Keyval {
        Keyval {
            kind: K::NAME,
            copy,
            delete,
            state,
            language: Language::C,
            references: References::new(),
        }
    }

    pub fn written_in(self, language: Language) -> Keyval {
        Keyval { language, ..self }
    }

    /// The key numbered `key`, which the program must have made for objects of kind `K`.
    pub fn find<K: HasAttributes>(key: i32) -> Result<Ref<Keyval>> {
        if let Some(predefined) = K::PREDEFINED_KEYS.iter().find(|predefined| key == **predefined) {
            bail!(Keyval, "{} is predefined, and can only be read", predefined.name);
        }
        let keyval = Handle::<Keyval>::new(key as u32).get()?;
        if keyval.kind != K::NAME {
            bail!(
                Keyval,
                "the attribute key was made for a {}, not for a {}",
                keyval.kind,
                K::NAME
            );
        }
        Ok(keyval)
    }
}

#[derive(Clone)]
struct Attribute {
    key: Shared<Keyval>,
    value: Value,
}

impl Attribute {
    /// The value that a duplicate of `object` gets, if any.
    fn copy(&self, object: usize) -> Result<Option<Value>> {
        if self.key.language != Language::C {
            return self.copy_in_fortran(object);
        }
        type Copy = unsafe extern "C" fn(usize, u32, usize, usize, *mut usize, *mut i32) -> i32;
        if self.key.copy.address == mpi::COMM_DUP_FN.standard as usize {
            return Ok(Some(self.value.clone()));
        }
        let (mut value, mut is_copied) = (0, 0);
        // SAFETY: this is the type of every copy callback, and both pointers are to locals.
        let code = unsafe {
            let Some(copy) = self.key.copy.function::<Copy>() else { return Ok(None) };
            copy(
                object,
                self.key.handle().number(),
                self.key.state,
                self.value.for_c(),
                &mut value,
                &mut is_copied,
            )
        };
        Failure::check_callback(code, "attribute's copy callback")?;
        let value =
            if value == self.value.for_c() { self.value.clone() } else { Value::Pointer(value) };
        Ok((is_copied != 0).then_some(value))
    }

    /// The object, the key, the extra state and the value, which Fortran takes by reference.
    fn fortran_arguments(&self, object: usize) -> [i64; 4] {
        [
            Face::to_fortran(object).into(),
            self.key.handle().number().into(),
            self.key.state as i64,
            self.value.for_fortran(),
        ]
    }

    fn copy_in_fortran(&self, object: usize) -> Result<Option<Value>> {
        type Copy = unsafe extern "C" fn(
            &mut i64,
            &mut i64,
            &mut i64,
            &mut i64,
            &mut i64,
            &mut i32,
            &mut i32,
        );
        let [object, key, state, value] = &mut self.fortran_arguments(object);
        let (mut copied, mut is_copied, mut code) = (0, 0, 0);
        // SAFETY: this is the type of every Fortran copy callback.
        unsafe {
            let Some(copy) = self.key.copy.function::<Copy>() else { return Ok(None) };
            copy(object, key, state, value, &mut copied, &mut is_copied, &mut code);
        }
        Failure::check_callback(code, "attribute's copy callback")?;
        let copied =
            if self.key.language == Language::OldFortran { (copied as i32).into() } else { copied };
        Ok((is_copied != 0).then(|| match self.value {
            Value::Pointer(_) => Value::Pointer(copied as usize),
            Value::Integer(_) => Value::Integer(copied.into()),
        }))
    }

    fn delete_in_fortran(&self, object: usize) -> Result<()> {
        type Delete = unsafe extern "C" fn(&mut i64, &mut i64, &mut i64, &mut i64, &mut i32);
        let ([object, key, state, value], mut code) = (&mut self.fortran_arguments(object), 0);
        // SAFETY: this is the type of every Fortran delete callback.
        unsafe {
            let Some(delete) = self.key.delete.function::<Delete>() else { return Ok(()) };
            delete(object, key, value, state, &mut code);
        }
        Failure::check_callback(code, "attribute's delete callback")
    }

    fn delete(&self, object: usize) -> Result<()> {
        if self.key.language != Language::C {
            return self.delete_in_fortran(object);
        }
        type Delete = unsafe extern "C" fn(usize, u32, usize, usize) -> i32;
        // SAFETY: this is the type of every delete callback.
        let code = unsafe {
            let Some(delete) = self.key.delete.function::<Delete>() else { return Ok(()) };
            delete(object, self.key.handle().number(), self.value.for_c(), self.key.state)
        };
        Failure::check_callback(code, "attribute's delete callback")
    }
}

/// An object's attributes.
#[derive(Default)]
pub struct Attributes(Lock<AttributeList>);

#[derive(Default)]
struct AttributeList {
    /// By numbers that tell the order in which they were set.
    in_order: BTreeMap<u64, Attribute>,
    /// That number, by the key's.
    places: BTreeMap<u32, u64>,
    ever_set: u64,
}

impl AttributeList {
    fn place_of(&self, key: Ref<Keyval>) -> Option<u64> {
        self.places.get(&key.handle().number()).copied()
    }

    fn push(&mut self, attribute: Attribute) {
        self.ever_set += 1;
        self.insert(self.ever_set, attribute);
    }

    fn insert(&mut self, place: u64, attribute: Attribute) {
        // A delete callback may have set its own key again.
        if let Some(older) = self.places.insert(attribute.key.handle().number(), place) {
            self.in_order.remove(&older);
        }
        self.in_order.insert(place, attribute);
    }

    fn remove(&mut self, place: u64) -> Option<Attribute> {
        self.in_order.remove(&place).inspect(|it| _ = self.places.remove(&it.key.handle().number()))
    }
}

impl Attributes {
    pub fn get(&self, key: Ref<Keyval>) -> Option<Value> {
        let list = self.0.lock();
        list.place_of(key).map(|place| list.in_order[&place].value.clone())
    }

    pub fn set<K: HasAttributes>(object: Ref<K>, key: Ref<Keyval>, value: Value) -> Result<()> {
        let attribute = Attribute { key: Shared::new(key), value };
        Attributes::delete(object, key)?;
        object.attributes().0.lock().push(attribute);
        Ok(())
    }

    pub fn delete<K: HasAttributes>(object: Ref<K>, key: Ref<Keyval>) -> Result<()> {
        object.attributes().delete_one(object.handle().word(), &|list| list.place_of(key)).map(drop)
    }

    /// Deletes every attribute, the newest first. Call it while the object is still whole and in its table.
    pub fn clear<K: HasAttributes>(object: Ref<K>) -> Result<()> {
        let newest = |list: &AttributeList| list.in_order.keys().next_back().copied();
        while object.attributes().delete_one(object.handle().word(), &newest)? {}
        Ok(())
    }

    /// Gives `duplicate` the attributes that the copy callbacks choose. If one fails, it has none.
    pub fn copy<K: HasAttributes>(original: Ref<K>, duplicate: Ref<K>) -> Result<()> {
        let attributes = original.attributes().0.lock().in_order.clone();
        let copied = attributes.into_values().try_for_each(|attribute| {
            if let Some(value) = attribute.copy(original.handle().word())? {
                duplicate.attributes().0.lock().push(Attribute { value, ..attribute });
            }
            Ok(())
        });
        // The copy's failure is the one to report.
        copied.inspect_err(|_| drop(Attributes::clear(duplicate)))
    }

    /// Says whether `choose` found one. An attribute whose callback fails stays.
    fn delete_one(
        &self,
        object: usize,
        choose: &dyn Fn(&AttributeList) -> Option<u64>,
    ) -> Result<bool> {
        let mut list = self.0.lock();
        // It leaves the list first, since the callback may delete attributes of this object too.
        let Some((place, attribute)) = choose(&list).and_then(|it| Some((it, list.remove(it)?)))
        else {
            return Ok(false);
        };
        drop(list);
        attribute
            .delete(object)
            .map(|()| true)
            .inspect_err(|_| self.0.lock().insert(place, attribute))
    }
}

impl<K: HasAttributes> Out<K> {
    /// Stores a handle for `duplicate`, with the attributes that it takes from `original`.
    pub fn set_duplicate(self, original: Ref<K>, duplicate: K) -> Result<()> {
        self.set_null();
        let duplicate = Ref::new(duplicate)?;
        Attributes::copy(original, duplicate).inspect_err(|_| drop(duplicate.handle().remove()))?;
        self.set(duplicate.handle());
        Ok(())
    }
}
