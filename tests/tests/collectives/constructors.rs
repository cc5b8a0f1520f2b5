//! Every constructor, checked by the members that then answer on the new communicator.

use fastrand::Rng;
use transom_comm::{
    Blocks, Bridge, Communicator, ErrorClass, Group, Info, Similarity, SplitType, world,
};
use transom_datatype::Scratch;
use transom_launch::{Binding, Ranks};

use crate::{bisect, on_ranks, run};

/// The world ranks of the peers, as they report them.
fn peers_of(comm: &Communicator) -> Vec<usize> {
    let answers = comm.all_gather_value(world().rank()).unwrap();
    assert!(comm.peers().processes().iter().map(|process| process.index()).eq(answers.clone()));
    answers
}

fn group_of(ranks: &[usize]) -> Group {
    world().group().include(ranks).unwrap()
}

#[test]
fn split_orders_by_key_then_rank() {
    on_ranks(&[1, 7], |world| {
        let (me, size) = (world.rank(), world.size());
        let inter = (size > 1).then(|| bisect(world, 3));
        for seed in 0..40 {
            let mut rng = Rng::with_seed(seed);
            let colors = [None, Some(0), Some(-1), Some(i64::MAX)];
            let choices =
                Vec::from_iter((0..size).map(|_| (rng.choice(colors).unwrap(), rng.i64(-1..2))));
            let (color, key) = choices[me];
            let mut alike = Vec::from_iter((0..size).filter(|&rank| choices[rank].0 == color));
            alike.sort_by_key(|&rank| (choices[rank].1, rank));
            let made = world.split(color, key).unwrap();
            assert_eq!(made.as_ref().map(peers_of), color.map(|_| alike.clone()));

            let Some(inter) = &inter else { continue };
            let (near, far): (Vec<_>, Vec<_>) =
                alike.iter().partition(|&&rank| (rank < 3) == (me < 3));
            let made = inter.split(color, key).unwrap();
            let sides = made.map(|made| (peers_of(&made.local()), peers_of(&made)));
            assert_eq!(sides, (color.is_some() && !far.is_empty()).then_some((near, far)));
        }
    });
}

#[test]
fn groups_become_communicators() {
    on_ranks(&[6], |world| {
        let own: &[usize] = [&[4, 0, 2][..], &[5, 1], &[]][[0, 1, 0, 2, 0, 1][world.rank()]];
        let expected = (!own.is_empty()).then(|| own.to_vec());
        for _ in 0..3 {
            let made = [
                world.create(&group_of(own)),
                world.create_group(&group_of(own), 5),
                Communicator::from_group(&group_of(own), "org.example"),
            ];
            for made in made {
                assert_eq!(made.unwrap().as_ref().map(peers_of), expected);
            }
        }
        let (near, far) =
            if world.rank() < 2 { (&[1][..], &[5, 3][..]) } else { (&[5, 3][..], &[1][..]) };
        let made = bisect(world, 2).create(&group_of(near)).unwrap();
        assert_eq!(made.as_ref().map(peers_of), near.contains(&world.rank()).then(|| far.to_vec()));
    });
}

#[test]
fn duplicates_keep_their_messages_apart() {
    on_ranks(&[4], |world| {
        let (first, started) = world.start_duplicate();
        let second = world.duplicate().unwrap();
        started.wait().unwrap();
        let mut comms = [(1_u8, &first), (2, &second)];
        comms.rotate_left(world.rank() % 2);
        let gathers = comms.map(|(value, comm)| {
            let comm = comm.clone();
            transom_comm::spawn(async move {
                let all = Scratch::bytes(4)?;
                all.buffer().unpack(comm.rank(), &[value]);
                comm.all_gather(None, Blocks::Even(all.buffer().clone()))?.start().await?;
                let mut values = [0; 4];
                all.buffer().pack(0, &mut values);
                assert_eq!(values, [value; 4]);
                Ok(Default::default())
            })
        });
        assert!(gathers.iter().all(|request| request.wait().is_ok()));

        let reversed = world.split(Some(0), -(world.rank() as i64)).unwrap().unwrap();
        let inter = bisect(world, 1);
        assert_eq!(first.compare(&first), Similarity::Identical);
        assert_eq!(first.compare(&second), Similarity::Congruent);
        assert_eq!(first.compare(&reversed), Similarity::Similar);
        assert_eq!(inter.compare(&inter.local()), Similarity::Unequal);
        assert_eq!(inter.compare(&inter.duplicate().unwrap()), Similarity::Congruent);
    });
}

#[test]
fn groups_connect_and_merge() {
    on_ranks(&[5], |world| {
        let (odd, even) = (vec![3, 1], vec![0, 4, 2]);
        let is_odd = world.rank() % 2 == 1;
        let (near, far) = if is_odd { (&odd, &even) } else { (&even, &odd) };
        let inter =
            Communicator::connect_groups(&group_of(near), 1, || Ok((group_of(far), 1)), "pair");
        let inter = inter.unwrap();
        assert_eq!(&peers_of(&inter), far);
        assert_eq!(peers_of(&inter.merge(!is_odd).unwrap()), [3, 1, 0, 4, 2]);
        assert_eq!(peers_of(&inter.merge(is_odd).unwrap()), [0, 4, 2, 3, 1]);
        assert_eq!(peers_of(&inter.merge(true).unwrap()), [0, 4, 2, 3, 1]);
        assert_eq!(inter.merge(world.rank() == 4).unwrap_err().class(), ErrorClass::NotSame);
    });
}

#[test]
fn bad_groups_and_leaders_are_errors_not_hangs() {
    on_ranks(&[4], |world| {
        let half = world.split(Some(world.rank() as i64 / 2), 0).unwrap().unwrap();
        assert_eq!(half.create(world.group()).unwrap_err().class(), ErrorClass::Group);
        assert_eq!(half.create_group(world.group(), 0).unwrap_err().class(), ErrorClass::Group);
        for remote_leader in [9, world.rank() ^ 1] {
            let made =
                half.connect(0, || Ok(Bridge { comm: world.clone(), remote_leader, tag: 0 }));
            assert_eq!(made.unwrap_err().class(), ErrorClass::Rank);
        }
        assert_eq!(world.merge(true).unwrap_err().class(), ErrorClass::Comm);
    });
}

#[test]
fn split_by_type_follows_the_binding() {
    run(Ranks::new(2).bind(Binding::Core), |world| {
        let split = |kind, key, value| {
            let mut hints = Info::default();
            hints.set(key, value);
            world.split_by_type(Some(kind), 0, &hints).unwrap().map(|comm| comm.size())
        };
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let cpus = status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap();
        let cpus = world.all_gather_bytes(cpus.as_bytes()).unwrap();
        let sharing = if cpus[0] == cpus[1] { 2 } else { 1 };

        let hardware = "mpi_hw_resource_type";
        assert_eq!(split(SplitType::Shared, "any", "thing"), Some(2));
        assert_eq!(split(SplitType::HardwareGuided, hardware, "mpi_shared_memory"), Some(2));
        assert_eq!(split(SplitType::HardwareGuided, hardware, " hwloc://core"), Some(sharing));
        assert_eq!(split(SplitType::HardwareGuided, hardware, "abacus"), None);
        assert_eq!(split(SplitType::HardwareUnguided, "any", "thing"), (sharing == 1).then_some(1));
        assert_eq!(split(SplitType::ResourceGuided, "mpi_pset_name", "mpi://SELF"), Some(1));
    });
}
