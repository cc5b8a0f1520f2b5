//! A lock that serves ranks in the order of their arrival, after Mellor-Crummey and Scott.
//!
//! Each waiting rank watches only its own memory, and the holder hands over with one write.

use transom::op::{NoOp, Replace};
use transom::window::{Epoch, Passive};
use transom::{Result, Window};

/// Each rank's words. `TAIL` and `BALANCE` count on rank 0 alone.
const SUCCESSOR: usize = 0;
const IS_WAITING: usize = 1;
const TAIL: usize = 2;
const BALANCE: usize = 3;
/// Ranks are stored plus one, so that a new window names nobody.
const NOBODY: usize = 0;

const DEPOSITS: usize = 100;

fn acquire(epoch: &Epoch<usize, Passive>) -> Result<()> {
    let me = epoch.rank();
    epoch.accumulate(&[NOBODY, 1], me, SUCCESSOR, Replace)?;
    epoch.flush(me)?;
    let last = epoch.fetch_and_op(me + 1, 0, TAIL, Replace)?;
    if last != NOBODY {
        epoch.accumulate(&(me + 1), last - 1, SUCCESSOR, Replace)?;
        epoch.flush(last - 1)?;
        while epoch.fetch_and_op(0, me, IS_WAITING, NoOp)? == 1 {}
    }
    Ok(())
}

fn release(epoch: &Epoch<usize, Passive>) -> Result<()> {
    let me = epoch.rank();
    // What was done under the lock must be in place before the next holder looks.
    epoch.flush_all()?;
    if epoch.compare_and_swap(me + 1, NOBODY, 0, TAIL)? == me + 1 {
        return Ok(());
    }
    // Another rank has joined the queue, and is about to say who it is.
    loop {
        let successor = epoch.fetch_and_op(0, me, SUCCESSOR, NoOp)?;
        if successor != NOBODY {
            epoch.accumulate(&0, successor - 1, IS_WAITING, Replace)?;
            return epoch.flush(successor - 1);
        }
    }
}

fn main() -> Result<()> {
    transom::launch(4, |world| {
        let mut window = Window::allocate(world, 4)?;
        window.lock_all(|epoch| {
            (0..DEPOSITS).try_for_each(|_| {
                acquire(epoch)?;
                // Without the lock, ranks would overwrite each other's deposits.
                let balance = epoch.get_value(0, BALANCE)?;
                epoch.put(&(balance + 1), 0, BALANCE)?;
                release(epoch)
            })
        })?;
        let words = window.into_vec()?;
        if world.rank() == 0 {
            println!("the balance is {}", words[BALANCE]);
            assert_eq!(words[BALANCE], DEPOSITS * world.size());
        }
        Ok(())
    })
}

#[test]
fn runs() {
    main().unwrap();
}
