use std::sync::Arc;

use transom::op::Sum;
use transom::topology::Edge;
use transom::{Attribute, Communicator, ErrorClass, Info, Root, Similarity};

use crate::{class_of, on};

#[test]
fn groups_and_constructors() {
    on(4, |world| {
        let (rank, all) = (world.rank(), world.group());
        let (odd, low) = (all.include([3, 1])?, all.exclude(2..4)?);
        assert_eq!(odd.union(&low).translate(2, &all)?, Some(0));
        assert_eq!(
            (odd.intersection(&low).size(), low.difference(&odd).rank()),
            (1, (rank == 0).then_some(0))
        );
        assert_eq!(class_of(all.include(0..)), ErrorClass::Rank);

        let reversed = world.split_ordered((rank % 2 == 1).then_some(0), -(rank as i64))?;
        for made in [reversed, world.create(&odd)?, Communicator::from_group(&odd, "odd")?] {
            let members = made.map(|made| made.all_gather_value(rank)).transpose()?;
            assert_eq!(members, (rank % 2 == 1).then(|| vec![3, 1]));
        }
        assert_eq!(world.compare(&world.nonblocking()), Similarity::Identical);
        assert_eq!(world.compare(&world.start_duplicate().wait()?), Similarity::Congruent);
        assert_eq!(world.compare(&world.split_shared()?), Similarity::Congruent);
        assert!(world.split_by_hardware("abacus")?.is_none());
        Ok(())
    });
}

#[test]
fn intercommunicators() {
    on(5, |world| {
        let (rank, parity) = (world.rank(), world.rank() % 2);
        let side = world.split(parity)?;
        let bridged = side.connect(0, world, 1 - parity, 0)?;
        let remote = world.group().difference(&side.group());
        let direct = Communicator::connect_groups((&side.group(), 0), (&remote, 0), "both")?;
        assert_eq!(bridged.compare(&direct), Similarity::Congruent);
        assert_eq!(bridged.remote_group().map(|group| group.size()), Some(2 + parity));
        assert_eq!(bridged.all_reduce_value(rank, Sum)?, [4, 6][parity]);

        let mut value = rank;
        bridged.broadcast(
            &mut value,
            [Root::Rank(1), Root::Elsewhere, Root::Rank(1), Root::Here, Root::Rank(1)][rank],
        )?;
        assert_eq!(value, if rank == 1 { 1 } else { 3 });
        assert_eq!(bridged.merge(parity == 0)?.all_gather_value(rank)?, [1, 3, 0, 2, 4]);
        Ok(())
    });
}

#[test]
fn topologies() {
    on(6, |world| {
        let (rank, grid) = (world.rank(), world.grid(&[true, false])?);
        assert_eq!(
            (grid.as_cartesian()?.dims(), grid.coordinates()?),
            (&[3, 2][..], vec![rank / 2, rank % 2])
        );
        assert_eq!(grid.shift(0, 1)?, (Some((rank + 4) % 6), Some((rank + 2) % 6)));
        assert_eq!(grid.subgrid(&[false, true])?.all_reduce_value(rank, Sum)?, rank / 2 * 4 + 1);
        assert_eq!(world.cartesian(&[2, 2], &[false; 2])?.is_some(), rank < 4);
        assert_eq!(class_of(world.coordinates()), ErrorClass::Topology);

        let (previous, next) = ((rank + 5) % 6, (rank + 1) % 6);
        let edge = Edge { source: rank, destination: next, weight: 1 };
        for ring in [world.adjacent_graph(&[previous], &[next])?, world.distributed_graph(&[edge])?]
        {
            let mut got = 9;
            ring.neighbor_all_gather(&rank, &mut got)?;
            assert_eq!(got, previous);
        }
        if let Some(pair) = world.graph(vec![vec![1], vec![0]])? {
            assert_eq!(pair.neighborhood()?.sources, [Some(1 - rank)]);
        }
        Ok(())
    });
}

#[test]
fn attributes_names_and_hints() {
    struct Private(Arc<()>);
    impl Attribute for Private {}

    struct Depth(u32);
    impl Attribute for Depth {
        fn duplicate(self: Arc<Self>) -> Option<Arc<Self>> {
            Some(Arc::new(Depth(self.0 + 1)))
        }
    }

    on(1, |world| {
        let (parent, witness) = (world.duplicate()?, Arc::new(()));
        parent.set_attribute(Private(witness.clone()));
        parent.set_attribute(Depth(7));
        assert_eq!(parent.set_attribute(Depth(1)).map(|old| old.0), Some(7));
        let child = parent.duplicate()?;
        assert_eq!(child.remove_attribute::<Depth>().map(|depth| depth.0), Some(2));
        assert!(child.attribute::<Private>().is_none() && child.attribute::<Depth>().is_none());
        assert!(parent.attribute::<Private>().is_some_and(|kept| Arc::ptr_eq(&kept.0, &witness)));
        drop(parent);
        assert_eq!(Arc::strong_count(&witness), 1);

        child.set_name("solver");
        child.set_info(&Info::from_iter([("key", "value")]));
        assert_eq!(child.info().get("key"), Some("value"));
        assert!(child.send(&0, 1, 0).unwrap_err().to_string().contains("\"solver\""));
        Ok(())
    });
}

#[test]
fn a_library_has_a_session_of_its_own() {
    on(2, |world| {
        let session = transom::init()?;
        let sizes =
            session.process_sets().into_iter().map(|set| session.group(&set).unwrap().size());
        assert_eq!(Vec::from_iter(sizes), [2, 1]);
        assert_eq!(class_of(session.group("mpi://NOBODY")), ErrorClass::Arg);
        let own = Communicator::from_group(&session.group("mpi://WORLD")?, "library")?.unwrap();
        assert_eq!(own.all_reduce_value(session.solo().size(), Sum)?, 2);
        session.leave();
        world.barrier()
    });
}
