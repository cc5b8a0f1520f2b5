//! Uneven work, shared out by a counter that each rank advances when it is free.
//!
//! Rank 0 holds the counter, and works like the others: it need not answer them.

use transom::op::Sum;
use transom::{Result, Window};

const TASKS: u64 = 100;
const NUMBERS_PER_TASK: u64 = 1000;

fn is_prime(number: u64) -> bool {
    number > 1 && (2..=number.isqrt()).all(|factor| !number.is_multiple_of(factor))
}

fn main() -> Result<()> {
    transom::launch(4, |world| {
        let mut counter = Window::<u64>::allocate(world, usize::from(world.rank() == 0))?;
        let (mut tasks, mut primes) = (0, 0);
        counter.lock_all(|epoch| {
            while let task @ ..TASKS = epoch.fetch_and_op(1, 0, 0, Sum)? {
                let numbers = task * NUMBERS_PER_TASK..(task + 1) * NUMBERS_PER_TASK;
                primes += numbers.filter(|&number| is_prime(number)).count();
                tasks += 1;
            }
            Ok(())
        })?;
        println!("rank {} did {tasks} tasks", world.rank());
        if let Some(primes) = world.reduce_value(primes, Sum, 0)? {
            println!("there are {primes} primes below {}", TASKS * NUMBERS_PER_TASK);
            assert_eq!(primes, 9592);
        }
        counter.free()
    })
}

#[test]
fn runs() {
    main().unwrap();
}
