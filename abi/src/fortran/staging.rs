//! Array sections in collectives and in packing, where no one datatype describes a buffer. The call
//! works on contiguous copies, which are filled when it starts and emptied when it completes.

use std::sync::Arc;

use transom_datatype::Scratch;

use super::arguments::handle;
use super::sections::section;
use crate::prelude::*;

#[derive(Default)]
pub struct Staging(Vec<Staged>);

struct Staged {
    section: Buffer,
    copy: Scratch,
    is_written: bool,
}

impl Staging {
    /// The address to give the C entry for the section at `place`.
    #[inline]
    pub unsafe fn add(&mut self, place: usize, is_written: bool) -> Result<usize> {
        // SAFETY: the caller's promise.
        let section = unsafe { section(place) };
        if section.is_contiguous() {
            return Ok(section.start());
        }
        // SAFETY: the program keeps the array until the operation has completed.
        self.stage(unsafe { section.buffer() }?, is_written)
    }

    #[inline(never)]
    fn stage(&mut self, section: Buffer, is_written: bool) -> Result<usize> {
        let copy = Scratch::bytes(section.len())?;
        let address = copy.buffer().address();
        copy.buffer().copy_from(&section, section.len());
        self.0.push(Staged { section, copy, is_written });
        Ok(address)
    }

    fn fill(&self) {
        self.0.iter().for_each(|it| it.copy.buffer().copy_from(&it.section, it.section.len()));
    }

    fn empty(&self) {
        for it in self.0.iter().filter(|it| it.is_written) {
            it.section.copy_from(it.copy.buffer(), it.section.len());
        }
    }

    #[inline(never)]
    fn finish(self, request: Option<Handle<Request>>) -> Result<()> {
        let Some(request) = request else {
            self.empty();
            return Ok(());
        };
        let (filled, emptied) = {
            let staging = Arc::new(self);
            (staging.clone(), staging)
        };
        let follow = move |started: transom_comm::Request| {
            let emptied = emptied.clone();
            transom_comm::spawn(async move { started.await.inspect(|_| emptied.empty()) })
        };
        // SAFETY: the call has only just made the request, so no other thread knows it.
        unsafe { request.surround(move || filled.fill(), follow) }
    }
}

/// Runs `call`. If it is not blocking, it stores its request at the place given.
#[inline]
pub unsafe fn staged(
    request: Option<usize>,
    call: impl FnOnce(&mut Staging) -> Result<i32>,
) -> Result<i32> {
    let mut staging = Staging::default();
    let code = call(&mut staging)?;
    if code == 0 && !staging.0.is_empty() {
        // SAFETY: the caller's promise.
        staging.finish(request.map(|place| unsafe { handle(place) }))?;
    }
    Ok(code)
}
