//! Transom's own functions, for arrays and checkpoints. They are not MPI's, so they are not in the table.

pub mod c;
pub mod fortran;
pub mod python;

use super::*;
use crate::bodies::arrays::descriptions::{Numbers, Place, View, item_of};
use crate::bodies::arrays::{self, Division, Whole, checkpoints};

/// # Safety
/// As for [`Pointer::new`].
unsafe fn text<T: FromC<Text>>(address: usize, name: &'static str) -> Result<T> {
    // SAFETY: the caller's promise.
    argument(Text::new(unsafe { Pointer::new(address, name) }), name)
}

/// # Safety
/// As for [`Pointer::new`].
unsafe fn out(address: usize, name: &'static str, is_wide: bool) -> Result<OutInt> {
    // SAFETY: the caller's promise.
    argument(OutInt::new(unsafe { Pointer::new(address, name) }, is_wide), name)
}

fn comm_blame(comm: usize) -> Blame {
    Handle::<Comm>::from_word(comm).into()
}

/// For what is not a list of numbers or records, but one.
fn whole_of(view: View, datatype: usize, fields: &str) -> Result<transom_array::Piece> {
    match item_of(Handle::from_word(datatype), fields)? {
        (element, row) if row.is_empty() => view.whole(element, transom_array::Share::Replicated),
        _ => bail!(Type, "the datatype must be one number or one struct"),
    }
}

fn records_of(view: View, datatype: usize, fields: &str) -> Result<transom_array::Piece> {
    let (element, row) = item_of(Handle::from_word(datatype), fields)?;
    view.rows(element, &row)
}
