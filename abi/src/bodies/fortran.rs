//! The routines that differ in Fortran: see `abi/table/fortran.txt`.

use std::ptr::{from_mut, with_exposed_provenance, with_exposed_provenance_mut};

use super::files::representations::mpi_register_datarep;
use super::requests::mpi_grequest_start;
use crate::fortran::is_no_conversion;
use crate::prelude::*;
use crate::process::{self, World};

pub fn mpi_fortran_init() -> Result<()> {
    World::begin(mpi::THREAD_SINGLE.get())
}

pub fn mpi_fortran_init_thread(required: i32, provided: Option<OutInt>) -> Result<()> {
    // SAFETY: a null pointer, which is not followed.
    let no_arguments = Texts::new(unsafe { Pointer::new(0, "argv") });
    super::environment::mpi_init_thread(None, no_arguments, required, provided)
}

pub fn mpi_fortran_info_create_env(info: Out<InfoObject>) -> Result<()> {
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    info.create(process::environment(Some(arguments.collect())).into())
}

fn create_keyval<K: HasAttributes>(
    callbacks: [Callback; 2],
    key: OutInt,
    state: i64,
    language: Language,
) -> Result<()> {
    let keyval = Keyval::new::<K>(callbacks[0], callbacks[1], state as usize).written_in(language);
    super::attributes::create_keyval(keyval, key)
}

pub fn mpi_fortran_comm_create_keyval(
    copy: Callback,
    delete: Callback,
    key: OutInt,
    state: i64,
) -> Result<()> {
    create_keyval::<Comm>([copy, delete], key, state, Language::Fortran)
}

pub fn mpi_fortran_type_create_keyval(
    copy: Callback,
    delete: Callback,
    key: OutInt,
    state: i64,
) -> Result<()> {
    create_keyval::<Type>([copy, delete], key, state, Language::Fortran)
}

pub fn mpi_fortran_win_create_keyval(
    copy: Callback,
    delete: Callback,
    key: OutInt,
    state: i64,
) -> Result<()> {
    create_keyval::<Win>([copy, delete], key, state, Language::Fortran)
}

pub fn mpi_fortran_keyval_create(
    copy: Callback,
    delete: Callback,
    key: OutInt,
    state: i64,
) -> Result<()> {
    create_keyval::<Comm>([copy, delete], key, state, Language::OldFortran)
}

pub fn mpi_fortran_set_attr<K: HasAttributes>(object: Ref<K>, key: i32, value: i64) -> Result<()> {
    Attributes::set(object, Keyval::find::<K>(key)?, Value::Integer(value.into()))
}

pub fn mpi_fortran_get_attr<K: HasAttributes>(
    object: Ref<K>,
    key: i32,
    value: OutInt,
    flag: OutInt,
) -> Result<()> {
    // MPICH's own Fortran constants for these keys are one more than C's.
    let is_key = |it: &&Constant| key == **it || key == it.get() + Face::pick(0, 1, 0);
    let found = match K::PREDEFINED_KEYS.iter().find(is_key) {
        Some(predefined) => object.predefined_attribute(predefined.get()).map(|address| {
            // SAFETY: but for the base, these are the addresses of integers of the types that C is promised.
            unsafe {
                match predefined.name {
                    "MPI_WIN_BASE" => address as i64,
                    "MPI_WIN_SIZE" => *with_exposed_provenance(address),
                    _ => i64::from(*with_exposed_provenance::<i32>(address)),
                }
            }
        }),
        None => object.attributes().get(Keyval::find::<K>(key)?).map(|it| it.for_fortran()),
    };
    // A default integer gets the low bits (section 19.3.7).
    found.map_or(Ok(()), |found| value.set(found).or_else(|_| value.set(found as i32)))?;
    flag.set(found.is_some())
}

/// Three subroutines and their extra state, behind C callbacks.
struct Subroutines<S> {
    callbacks: [Callback; 3],
    state: S,
}

impl<S> Subroutines<S> {
    /// Calls subroutine number `index` of those at `boxed`, with the addresses that `arguments`
    /// gives for the state and then `ierror`.
    ///
    /// # Safety
    /// They are the addresses that the subroutine takes.
    unsafe fn call<const N: usize>(
        boxed: usize,
        index: usize,
        arguments: impl FnOnce(&S) -> [usize; N],
    ) -> i32 {
        /// Both calling conventions let a subroutine ignore further arguments.
        type Subroutine = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize);
        let (mut ierror, mut all) = (0, [0; 7]);
        // SAFETY: `boxed` came from `into_state`, and the rest is the caller's promise.
        unsafe {
            let own = &*with_exposed_provenance::<Self>(boxed);
            all[..N].copy_from_slice(&arguments(&own.state));
            all[N] = address_of(&mut ierror);
            if let Some(subroutine) = own.callbacks[index].function::<Subroutine>() {
                subroutine(all[0], all[1], all[2], all[3], all[4], all[5], all[6]);
            }
        }
        ierror
    }

    fn into_state(self) -> usize {
        Box::into_raw(Box::new(self)).expose_provenance()
    }
}

fn address_of<T>(variable: &mut T) -> usize {
    from_mut(variable).expose_provenance()
}

fn in_c(function: *const (), is_large: bool) -> Callback {
    Callback::new(function.expose_provenance(), is_large)
}

/// The callbacks get the program's own variable `state`, as in other libraries: programs change it there.
pub fn mpi_fortran_grequest_start(
    query: Callback,
    free: Callback,
    cancel: Callback,
    state: usize,
    request: Out<Request>,
) -> Result<()> {
    type Own = Subroutines<usize>;
    unsafe extern "C" fn on_query(own: usize, status: usize) -> i32 {
        // SAFETY: the arguments of a query function.
        unsafe { Own::call(own, 0, |&state| [state, status]) }
    }
    unsafe extern "C" fn on_free(own: usize) -> i32 {
        // SAFETY: the arguments of a free function, which is the last of the three to be called.
        unsafe {
            let code = Own::call(own, 1, |&state| [state]);
            drop(Box::from_raw(with_exposed_provenance_mut::<Own>(own)));
            code
        }
    }
    unsafe extern "C" fn on_cancel(own: usize, mut is_complete: i32) -> i32 {
        // SAFETY: the arguments of a cancel function.
        unsafe { Own::call(own, 2, |&state| [state, address_of(&mut is_complete)]) }
    }
    let own = Own { callbacks: [query, free, cancel], state }.into_state();
    let [query, free, cancel] =
        [on_query as _, on_free as _, on_cancel as _].map(|it| in_c(it, false));
    mpi_grequest_start(query, free, cancel, own, request)
}

pub fn mpi_fortran_register_datarep(
    name: String,
    read: Callback,
    write: Callback,
    extent: Callback,
    state: i64,
) -> Result<()> {
    type Own = Subroutines<i64>;
    unsafe extern "C" fn convert<const INDEX: usize>(
        memory: usize,
        datatype: usize,
        mut count: i64,
        file: usize,
        mut position: i64,
        own: usize,
    ) -> i32 {
        let mut datatype = Face::to_fortran(datatype);
        let (datatype, count, position) =
            (address_of(&mut datatype), address_of(&mut count), address_of(&mut position));
        let mut state = 0;
        // SAFETY: the arguments of a conversion function. A default integer is the low half of `count`.
        unsafe {
            Own::call(own, INDEX, |&given| {
                state = given;
                [memory, datatype, count, file, position, address_of(&mut state)]
            })
        }
    }
    unsafe extern "C" fn measure(datatype: usize, extent: usize, own: usize) -> i32 {
        let (mut datatype, mut state) = (Face::to_fortran(datatype), 0);
        // SAFETY: the arguments of an extent function.
        unsafe {
            Own::call(own, 2, |&given| {
                state = given;
                [address_of(&mut datatype), extent, address_of(&mut state)]
            })
        }
    }
    // A representation lasts until the process ends.
    let own = Own { callbacks: [read, write, extent], state }.into_state();
    let conversion = |given: Callback, function| {
        in_c(
            if is_no_conversion(given.address) { std::ptr::null() } else { function },
            given.is_large,
        )
    };
    let (read, write) = (conversion(read, convert::<0> as _), conversion(write, convert::<1> as _));
    mpi_register_datarep(name, read, write, in_c(measure as _, false), own)
}
