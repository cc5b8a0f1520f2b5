//! Under `--check`: accesses to the same bytes of a window that nothing orders (section 12.7),
//! buffers that are used before their operation has completed, and false assertions.
//!
//! An origin tells the target's [shadow] of each access before it makes it, and of its
//! completion before anybody else can learn of that. The target compares it with those whose
//! completion the origin's [`Clock`] has not seen. Locks, flags and notifications pass clocks on
//! through the target too.

mod accesses;
mod shadow;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use accesses::Class;
pub(crate) use shadow::Relay;
use shadow::{HEADLINES, Head, Put, Served, Shadow, VERDICT_BYTES, bits};
use transom_comm::check::{self, Access, Clock, Loan, Signature, Site, Stamp, Use, Watched};
use transom_comm::{Communicator, Query, Rank, Result, Service};
use transom_datatype::{Buffer, Footprint, Scratch};
use transom_transport::locked;
use zerocopy::IntoBytes;

use crate::remote::{Action, Flush};
use crate::{Flavor, LockMode, Segment, Target, Window};

/// A longer result is stored at once.
const MOST_WITHHELD: usize = 1 << 20;
const MOST_BORROWED: usize = 1 << 16;

/// What a program promises in a fence or a post (section 12.5.5).
#[derive(Clone, Copy, Default)]
#[allow(missing_docs, reason = "the standard's names")]
pub struct Assertions {
    pub no_store: bool,
    pub no_put: bool,
    pub no_precede: bool,
    pub no_succeed: bool,
}

/// A buffer of an operation that has not completed locally.
struct Borrowed {
    buffer: Buffer,
    site: Site,
    contents: Contents,
    _loan: Loan,
}

enum Contents {
    /// The checksum of so many bytes, which must not change.
    Read(usize, u32),
    /// The program gets these only at completion, as it might from another library.
    Withheld(Scratch, Range<usize>),
    Written,
}

/// What this rank has issued to one target and not completed.
#[derive(Default)]
struct Unfinished {
    has_reads: bool,
    borrowed: Vec<Borrowed>,
}

pub(crate) struct Ledger {
    service: Service,
    shadow: Arc<Shadow>,
    targets: Mutex<BTreeMap<Rank, Unfinished>>,
    /// As in C, where a buffer is the library's until its operation has completed.
    borrows: AtomicBool,
    /// Those of the call that is under way, and the call that has promised that no put follows.
    assertions: Mutex<(Assertions, Option<Site>)>,
    _watched: Watched,
}

impl Ledger {
    /// Collective.
    pub fn new(communicator: &Communicator, own: Segment) -> Result<Ledger> {
        let (twin, part) = (communicator.duplicate()?, own.address..own.address + own.len);
        let (service, _watched) =
            (Service::of(&twin), Watched::new(part.start as isize..part.end as isize));
        let shadow = Arc::new(Shadow { rank: twin.rank(), part, state: Mutex::default() });
        twin.agree(service.open(Served(shadow.clone()))).inspect_err(|_| service.close())?;
        check::set_witness(shadow.clone(), true);
        let (targets, borrows, assertions) = Default::default();
        Ok(Ledger { service, shadow, targets, borrows, assertions, _watched })
    }

    pub fn close(&self) {
        self.service.close();
        check::set_witness(self.shadow.clone(), false);
    }

    pub fn set_title(&self, title: String) {
        locked(&self.shadow.state).title = title;
    }

    /// Sends `head` with this rank's clock, and takes in the clock that it asks for. Gives the verdict on `access`.
    fn tell(&self, target: Rank, head: Head, access: Option<(&Footprint, Site)>) -> Vec<u8> {
        let mut query = Query { head: head.as_bytes().into(), ..Query::default() };
        Clock::release().write(&mut query.head);
        access.inspect(|(footprint, site)| footprint.write(site.text(), &mut query.head));
        let verdict = access.map_or(0, |_| VERDICT_BYTES);
        let mut answer = vec![0; verdict + Clock::bytes() * usize::from(head.acquires != 0)];
        // SAFETY: the vector outlives the wait.
        let room =
            unsafe { Buffer::of_bytes(answer.as_mut_ptr().expose_provenance(), answer.len()) };
        query.results.extend((!answer.is_empty()).then_some((room, 0..answer.len())));
        // The operation itself will fail for the same cause.
        if self.service.ask(target, &mut query).wait().is_err() {
            Clock::give_up();
            return Vec::new();
        }
        Clock::read(&mut &answer[verdict..]).inspect(Clock::acquire);
        answer.into_iter().take(verdict).take_while(|&byte| byte != 0).collect()
    }

    /// Comes before this rank lets another go on by way of `target`.
    pub fn release(&self, target: Rank, relay: Relay) {
        self.tell(target, Head { releases: bits(&[relay]), ..Head::default() }, None);
    }

    /// Comes after another may have let this rank go on.
    pub fn acquire(&self, target: Rank, relays: &[Relay]) {
        self.tell(target, Head { acquires: bits(relays), ..Head::default() }, None);
    }

    /// Checks an access whose range, from `offset` on, is known to be good, and has `perform` make it.
    #[cold]
    pub fn perform(
        &self,
        window: &Window,
        (action, target): (Action, Target),
        (offset, packed): (isize, Range<usize>),
        perform: impl FnOnce(Action) -> Result<()>,
    ) -> Result<()> {
        let (site, class) = (Site::here(), Class::of(&action, target.datatype, offset));
        check_types(&action, target, packed.end, site);
        let footprint = Footprint::new(offset, target.datatype.layout(), packed.clone());
        let mut head = Head { class, ..Head::default() };
        if class.writes() {
            check::check_distinct(&footprint, site);
            head.releases =
                bits(&[Relay::Write, Relay::Signal][..1 + usize::from(class.is_atomic())]);
        }
        let source = action.source().map(|it| (it, check::checksum_of_start(it, packed.end)));
        if let (Action::Put(_), Some((_, checksum))) =
            (action, source.filter(|_| window.is_active(target.rank)))
        {
            (head.has_checksum, head.checksum) = (1, checksum);
        }
        if let [headline, details @ ..] =
            &self.tell(target.rank, head, Some((&footprint, site)))[..]
        {
            let headline = HEADLINES[usize::from(headline - 1) % HEADLINES.len()];
            let details = String::from_utf8_lossy(details);
            let (other, details) = details.split_once('\n').unwrap_or_default();
            check::conflict(headline, site, other, || details.into());
        }
        let has_room =
            locked(&self.targets).entry(target.rank).or_default().borrowed.len() < MOST_BORROWED;
        let borrows = self.borrows.load(Relaxed) && has_room;
        let withheld = action.result().filter(|_| borrows && packed.end <= MOST_WITHHELD);
        let withheld = withheld.map(|_| Scratch::bytes(packed.end)).transpose()?;
        perform(withheld.as_ref().map_or(action, |it| action.with_result(it.buffer())))?;
        if head.has_checksum != 0 {
            // A put that waited in a batch would cover up the target's later stores.
            window.complete_issued(Some(target.rank), Flush::Remote)?;
        }
        if class.has_result() {
            window.complete_issued(Some(target.rank), Flush::Local)?;
            if class.is_atomic() {
                self.acquire(target.rank, &[Relay::Signal]);
                if target.rank == self.shadow.rank {
                    self.shadow.note_own_fetch(&footprint);
                }
            }
        }
        let borrow = |buffer: &Buffer, usage, contents| Borrowed {
            buffer: buffer.clone(),
            site,
            contents,
            _loan: Loan::new(buffer, packed.end, usage, site),
        };
        let mut borrowed = Vec::new();
        // A fetch into its own operand reads a copy, which is gone by now.
        if let Some((source, checksum)) = source.filter(|_| borrows && !class.has_result()) {
            borrowed.push(borrow(source, Use::Origin, Contents::Read(packed.end, checksum)));
        }
        if let Some(result) = action.result().filter(|_| borrows) {
            let contents =
                withheld.map_or(Contents::Written, |it| Contents::Withheld(it, packed.clone()));
            borrowed.push(match packed.start {
                0 => borrow(result, Use::Result, contents),
                // The first part of this operation has the loan.
                _ => Borrowed {
                    buffer: result.clone(),
                    site,
                    contents,
                    _loan: Loan::new(result, 0, Use::Result, site),
                },
            });
        }
        let mut targets = locked(&self.targets);
        let unfinished = targets.entry(target.rank).or_default();
        unfinished.has_reads |= class.has_result();
        unfinished.borrowed.extend(borrowed);
        Ok(())
    }

    /// Notes that the operations on `target`, or on all, complete as far as `flush`. With `keeps_buffers`,
    /// only the target learns of it.
    #[cold]
    pub fn complete(&self, target: Option<Rank>, flush: Flush, keeps_buffers: bool) {
        let (mut told, mut borrowed, mut targets) = (Vec::new(), Vec::new(), locked(&self.targets));
        let is_finished = |&target: &Rank, it: &mut Unfinished| {
            told.extend(
                (std::mem::take(&mut it.has_reads) || flush == Flush::Remote).then_some(target),
            );
            if !keeps_buffers {
                borrowed.append(&mut it.borrowed);
            }
            flush == Flush::Remote && it.borrowed.is_empty()
        };
        targets.extract_if(target.map_or(0..=Rank::MAX, |it| it..=it), is_finished).for_each(drop);
        drop(targets);
        borrowed.into_iter().for_each(Borrowed::give_back);
        for target in told {
            let Stamp { rank, count } = Stamp::now();
            let head = Head {
                stamp: [rank as u32, count],
                only_reads: (flush == Flush::Local).into(),
                ..Head::default()
            };
            self.tell(target, head, None);
        }
    }

    /// Comes once a lock on `target` has been granted.
    pub fn lock(&self, target: Rank, mode: LockMode) {
        self.acquire(
            target,
            &[Relay::ExclusiveLock, Relay::SharedLock]
                [..1 + usize::from(mode == LockMode::Exclusive)],
        );
    }

    /// Comes before the lock on `target`, or on all of the `ranks`, is released.
    pub fn unlock(&self, target: Option<Rank>, ranks: usize, mode: LockMode) {
        self.complete(target, Flush::Remote, false);
        self.forget_stores();
        let relay =
            if mode == LockMode::Exclusive { Relay::ExclusiveLock } else { Relay::SharedLock };
        target.map_or(0..ranks, |it| it..it + 1).for_each(|target| self.release(target, relay));
    }

    /// The part of a fence before the ranks meet.
    pub fn begin_fence(&self) {
        let assertions = locked(&self.assertions).0;
        if assertions.no_precede && !locked(&self.targets).is_empty() {
            false_assertion(
                Site::here(),
                "MPI_MODE_NOPRECEDE",
                "it completes operations of this rank".into(),
            );
        }
        self.complete(None, Flush::Remote, false);
    }

    /// The part after that. No rank leaves it before all have looked at their memory.
    pub fn end_fence(&self, window: &Window) -> Result<()> {
        let Assertions { no_precede, no_succeed, .. } = locked(&self.assertions).0;
        self.end_exposure();
        self.begin_exposure();
        if !window.communicator.is_uniform([no_precede, no_succeed].map(u8::from))? {
            false_assertion(
                Site::here(),
                "MPI_MODE_NOPRECEDE or MPI_MODE_NOSUCCEED",
                "only some ranks give it".into(),
            );
        }
        Ok(())
    }

    pub fn begin_exposure(&self) {
        let Assertions { no_store, no_put, .. } = std::mem::take(&mut locked(&self.assertions).0);
        locked(&self.assertions).1 = no_put.then(Site::here);
        let mut state = locked(&self.shadow.state);
        let (store, _) = (state.last_store.take(), state.first_write.take());
        drop(state);
        if let Some(store) = store.filter(|_| no_store) {
            false_assertion(
                Site::here(),
                "MPI_MODE_NOSTORE",
                format!("{} has come before", Access::site(store, true)),
            );
        }
    }

    /// Checks this rank's part at the end of an epoch in which all operations on it have completed.
    pub fn end_exposure(&self) {
        let mut state = locked(&self.shadow.state);
        let (puts, write, title) =
            (std::mem::take(&mut state.puts), state.first_write.take(), state.title.clone());
        drop(state);
        if let Some((site, (origin, call))) = locked(&self.assertions).1.take().zip(write) {
            false_assertion(
                site,
                "MPI_MODE_NOPUT",
                format!("rank {origin} then updates it in {call}"),
            );
        }
        let base = self.shadow.part.start;
        let is_changed = |Put { footprint, checksum, .. }: &Put| {
            let first = base.wrapping_add_signed(footprint.span().start);
            transom_gpu::is_of_host(first)
                // SAFETY: the origins have found these bytes to lie in the window, which is the host's.
                && unsafe { check::checksum_at(base, footprint) } != *checksum
        };
        if let Some(Put { origin, site, footprint, .. }) = puts.into_iter().find(is_changed) {
            check::error("a target has stored to its window during a put", Site::here(), || {
                format!(
                    "at the end of the epoch, bytes {:?} of {title} do not hold\nwhat rank {origin} has put there in {site}",
                    footprint.span()
                )
            });
        }
    }

    /// After `MPI_Win_sync` the program may see, by its own loads, whatever has been written.
    pub fn sync(&self, window: &Window) {
        locked(&self.shadow.state).polls = true;
        match window.flavor {
            Flavor::Shared => Clock::give_up(),
            _ => self.acquire(window.rank, &[Relay::Write, Relay::Signal]),
        }
    }

    /// Any other synchronisation ends what `MPI_MODE_NOSTORE` speaks of.
    pub fn forget_stores(&self) {
        locked(&self.shadow.state).last_store = None;
    }
}

impl Borrowed {
    fn give_back(self) {
        match &self.contents {
            Contents::Read(len, checksum)
                if check::checksum_of_start(&self.buffer, *len) != *checksum =>
            {
                check::error(
                    "an origin buffer was changed before its operation had completed",
                    self.site,
                    || {
                        "leave it alone until a flush, flush_local, unlock, fence or complete"
                            .into()
                    },
                );
            }
            Contents::Withheld(result, part) => {
                self.buffer.copy_range(part.start, result.buffer(), part.start, part.len())
            }
            Contents::Read(..) | Contents::Written => {}
        }
    }
}

fn false_assertion(site: Site, assertion: &str, cause: String) {
    check::error("an assertion is false", site, || format!("it gives {assertion}, but {cause}"));
}

fn check_types(action: &Action, target: Target, bytes: usize, site: Site) {
    if let Action::Put(buffer) | Action::Get(buffer) = action {
        let [here, there] =
            [buffer.datatype(), target.datatype].map(|it| Signature::of_start(it, bytes));
        if here.contradicts(there) {
            check::error("the types of origin and target do not match", site, || {
                format!("the origin has {here}, but the target has {there}")
            });
        }
    }
}

impl Window {
    /// Says that, as in C, the program must leave an operation's buffers alone until it has completed.
    pub fn borrow_buffers(&self) {
        self.ledger.iter().for_each(|ledger| ledger.borrows.store(true, Relaxed));
        self.origin.iter().for_each(|origin| origin.may_borrow.store(true, Relaxed));
    }

    /// Notes what the program promises in the fence or the post that comes next.
    #[inline]
    pub fn expect(&self, assertions: impl FnOnce() -> Assertions) {
        if let Some(ledger) = &self.ledger {
            locked(&ledger.assertions).0 = assertions();
        }
    }

    /// `MPI_Win_sync`.
    #[inline]
    pub fn sync_memory(&self) {
        self.sync();
        self.ledger.iter().for_each(|ledger| ledger.sync(self));
    }
}
