//! Reading and writing (section 14.4).

use std::sync::Arc;

use transom_comm::{Request, Status as RawStatus};
use transom_datatype::Buffer;
use transom_io::Position::{At, Individual, Shared};
use transom_io::{self as raw, Access, Direction};

use super::File;
use crate::form::{Form, Outcome, Restart, Work};
use crate::{Destination, Result, Source, Status};

/// An access whose blocking form makes its result from the bytes that were moved.
struct FileWork<'a, R> {
    file: &'a Arc<raw::File>,
    access: Access,
    buffer: Buffer,
    outcome: fn(usize) -> R,
}

impl<R> Work for FileWork<'_, R> {
    type Outcome = R;

    fn run(self) -> Result<R> {
        self.file.transfer(self.access, self.buffer).map(self.outcome)
    }

    fn start(self) -> Result<Request> {
        self.file.start(self.access, self.buffer)
    }

    fn keep(self) -> Result<Restart> {
        let (file, access, buffer) = (self.file.clone(), self.access, self.buffer);
        Ok(Box::new(move || file.start(access, buffer.clone())))
    }
}

macro_rules! accesses {
    ($(
        $(#[$read_doc:meta])* $read:ident, $(#[$write_doc:meta])* $write:ident
        ($($offset:ident)?) => $position:expr, $is_collective:literal;
    )*) => {$(
        $(#[$read_doc])*
        pub fn $read<B: Destination>(&self, $($offset: u64,)? buffer: B) -> Outcome<F, B, Status>
        where
            F: Form<B>,
        {
            let _call = transom_comm::Call::enter(concat!("File::", stringify!($read)));
            let access = Access { direction: Direction::Read, position: $position, is_collective: $is_collective };
            self.perform(access, buffer, |bytes| Status::from_raw(RawStatus::of_bytes(bytes), false))
        }

        $(#[$write_doc])*
        pub fn $write<B: Source>(&self, $($offset: u64,)? buffer: B) -> Outcome<F, B>
        where
            F: Form<B>,
        {
            let _call = transom_comm::Call::enter(concat!("File::", stringify!($write)));
            let access = Access { direction: Direction::Write, position: $position, is_collective: $is_collective };
            self.perform(access, buffer, drop)
        }
    )*};
}

/// A write stores the whole buffer or fails. A read fills the whole buffer unless the file ends;
/// its [`Status`] has the count, and the rest of the buffer stays as it was.
impl<F> File<F> {
    /// `buffer` must be a [`Destination`] if the access reads.
    fn perform<B: Source, R>(
        &self,
        access: Access,
        buffer: B,
        outcome: fn(usize) -> R,
    ) -> Outcome<F, B, R>
    where
        F: Form<B>,
    {
        self.form.perform(buffer, |buffer, lease| {
            Ok(FileWork { file: &self.raw, access, buffer: buffer.lend(lease), outcome })
        })
    }

    accesses! {
        /// Reads from `offset` of the view.
        read_at,
        /// Writes at `offset` of the view.
        write_at(offset) => At(offset), false;

        /// Collective: reads from `offset` of the view. Where ranks interleave, this is much
        /// faster than each reading alone.
        read_at_all,
        /// Collective: writes at `offset` of the view. Where ranks interleave, this is much
        /// faster than each writing alone.
        write_at_all(offset) => At(offset), true;

        /// Reads at this rank's file pointer, and moves that on by the length of `buffer`.
        read,
        /// Writes at this rank's file pointer, and moves that on.
        write() => Individual, false;

        /// Collective: [`read`](File::read) on all ranks together.
        read_all,
        /// Collective: [`write`](File::write) on all ranks together.
        write_all() => Individual, true;

        /// Reads at the shared pointer and moves it on, in whatever order the ranks come.
        read_shared,
        /// Writes at the shared pointer and moves it on, in whatever order the ranks come.
        write_shared() => Shared, false;

        /// Collective: reads at the shared pointer in the order of the ranks. Every form waits
        /// for all ranks to call.
        read_ordered,
        /// Collective: writes at the shared pointer in the order of the ranks. Every form waits
        /// for all ranks to call.
        write_ordered() => Shared, true;
    }
}
