use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Communicator, ErrorClass, SendMode::Standard, host};
use transom_datatype::Buffer;
use transom_launch::Ranks;
use transom_transport::{SharedId, SharedMemory};
use zerocopy::IntoBytes;

use crate::{buffer, from, run};

pub fn share(world: &Communicator, len: usize) -> SharedMemory {
    if world.rank() == 0 {
        let memory = host().allocate(len).unwrap();
        for peer in 1..world.size() {
            world.send(&buffer(memory.id().as_mut_bytes()), peer, 77, Standard).unwrap();
            world.receive(&Buffer::empty(), from(peer, 77)).unwrap();
        }
        return memory;
    }
    let mut id = SharedId::default();
    world.receive(&buffer(id.as_mut_bytes()), from(0, 77)).unwrap();
    let memory = host().map(id).unwrap();
    world.send(&Buffer::empty(), 0, 77, Standard).unwrap();
    memory
}

#[test]
fn a_block_lasts_until_its_last_holder_drops_it() {
    run(Ranks::new(2), |world| {
        let memory = share(world, 1 << 20);
        let id = memory.id();
        if world.rank() == 0 {
            memory.atomics::<AtomicU64>(4096, 1)[0].store(42, Relaxed);
            drop(memory);
            return world.send(&Buffer::empty(), 1, 0, Standard).unwrap();
        }
        world.receive(&Buffer::empty(), from(0, 0)).unwrap();
        assert_eq!(memory.atomics::<AtomicU64>(4096, 1)[0].load(Relaxed), 42);
        drop(memory);
        assert!(host().map(id).is_err());
        assert_eq!(
            host().allocate(1 << 20).unwrap().atomics::<AtomicU64>(4096, 1)[0].load(Relaxed),
            0
        );
    });
}

#[test]
fn more_memory_than_the_host_has_is_refused() {
    run(Ranks::new(1), |_| {
        let error = transom_comm::Error::from(host().allocate(1 << 55).err().unwrap());
        assert_eq!(error.class(), ErrorClass::NoMem);
    });
}
