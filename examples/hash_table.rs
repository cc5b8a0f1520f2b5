//! A hash table of counts that is spread over all ranks, with no locks on its slots.
//!
//! A key claims a slot by compare-and-swap, and probes onwards if another key has it.

use transom::op::{NoOp, Sum};
use transom::window::{Epoch, Passive};
use transom::{Error, ErrorClass, Rank, Result, Window};

/// A slot is two words: a key, which is never `EMPTY`, and its count.
const SLOTS_PER_RANK: usize = 1024;
const EMPTY: u64 = 0;
const KEYS: u64 = 500;

/// The rank and index of every slot, in the order in which `key` tries them.
fn slots_for(key: u64, ranks: usize) -> impl Iterator<Item = (Rank, usize)> {
    let all = ranks * SLOTS_PER_RANK;
    let home = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    (home..home + all).map(move |slot| (slot % all / SLOTS_PER_RANK, 2 * (slot % SLOTS_PER_RANK)))
}

fn add(table: &Epoch<u64, Passive>, key: u64, count: u64) -> Result<()> {
    for (rank, index) in slots_for(key, table.size()) {
        if [EMPTY, key].contains(&table.compare_and_swap(EMPTY, key, rank, index)?) {
            return table.accumulate(&count, rank, index + 1, Sum);
        }
    }
    Err(Error::new(ErrorClass::NoMem, "the table is full"))
}

fn look_up(table: &Epoch<u64, Passive>, key: u64) -> Result<Option<u64>> {
    for (rank, index) in slots_for(key, table.size()) {
        match table.fetch_and_op(0, rank, index, NoOp)? {
            EMPTY => break,
            found if found == key => return table.fetch_and_op(0, rank, index + 1, NoOp).map(Some),
            _ => {}
        }
    }
    Ok(None)
}

fn main() -> Result<()> {
    transom::launch(4, |world| {
        let mut window = Window::allocate(world, 2 * SLOTS_PER_RANK)?;
        window.lock_all(|table| {
            // All ranks race to add the same keys.
            (1..=KEYS).try_for_each(|root| add(table, root * root, root))?;
            table.flush_all()?;
            world.barrier()?;
            for root in 1..=KEYS {
                assert_eq!(look_up(table, root * root)?, Some(root * world.size() as u64));
                assert_eq!(look_up(table, root * root + 1)?, None);
            }
            Ok(())
        })?;
        let keys = window.into_vec()?.chunks(2).filter(|slot| slot[0] != EMPTY).count();
        println!("rank {} holds {keys} of the {KEYS} keys", world.rank());
        Ok(())
    })
}

#[test]
fn runs() {
    main().unwrap();
}
