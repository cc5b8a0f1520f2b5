//! Random decompositions against the rule that a halo cell holds the element that it stands for.

use transom::array::ndarray::{Dimension, IxDyn};
use transom::array::{Array, Decomposition, Synchronization};
use transom::{Communicator, ErrorClass, Order, Result};

const UNTOUCHED: i64 = -1;

/// A random array with up to 7 axes, of which some may be block-cyclic. All ranks draw the same.
pub struct Case {
    pub shape: Vec<usize>,
    halos: Vec<usize>,
    periodic: Vec<bool>,
    corners: bool,
    pub decomposition: Decomposition<IxDyn>,
}

impl Case {
    pub fn random_shape(random: &mut fastrand::Rng) -> Vec<usize> {
        // Some have faces that are large enough to be read in place.
        if random.u8(..8) == 0 {
            return (0..3).map(|_| random.usize(30..50)).collect();
        }
        let axes = random.usize(1..=7);
        let mut shape: Vec<_> =
            (0..axes).map(|_| random.usize(2..=[40, 13, 9, 5, 3, 3, 2][axes - 1])).collect();
        // One axis has room for halos on any number of ranks.
        shape[random.usize(..axes)] += 12;
        shape
    }

    pub fn random(shape: Vec<usize>, random: &mut fastrand::Rng) -> Case {
        use Synchronization::{Fence, Lock, Notify, Pscw};
        let modes = [Fence, Pscw, Lock, Notify, Notify];
        let mut decomposition = Decomposition::new(&shape[..])
            .order([Order::C, Order::Fortran][random.usize(..2)])
            .synchronization(modes[random.usize(..5)]);
        let (mut halos, mut periodic, corners) = (Vec::new(), Vec::new(), random.bool());
        for axis in 0..shape.len() {
            halos.push(random.usize(..=if shape.len() > 4 { 1 } else { 2 }));
            periodic.push(random.bool());
            decomposition = decomposition.halo_along(axis, halos[axis]);
            if halos[axis] == 0 && random.bool() {
                decomposition = decomposition.block_cyclic(axis, random.usize(1..4));
            }
            if periodic[axis] {
                decomposition = decomposition.periodic(axis);
            }
        }
        if corners {
            decomposition = decomposition.with_corners();
        }
        Case { shape, halos, periodic, corners, decomposition }
    }

    pub fn value_at(&self, index: &[usize]) -> i64 {
        index.iter().zip(&self.shape).fold(0, |value, (at, len)| value * len + at) as i64
    }

    /// What belongs at `padded` in the block of a rank that has the `owned` indices.
    fn expected(&self, padded: &[usize], owned: &[Vec<usize>]) -> Option<i64> {
        let (mut index, mut outside) = (Vec::new(), 0);
        for (axis, &at) in padded.iter().enumerate() {
            let (local, len) = (at as isize - self.halos[axis] as isize, self.shape[axis] as isize);
            index.push(match owned[axis].get(local as usize) {
                Some(&global) => global,
                None => {
                    outside += 1;
                    let global = owned[axis][0] as isize + local;
                    (self.periodic[axis] || (0..len).contains(&global))
                        .then_some(global.rem_euclid(len) as usize)?
                }
            });
        }
        (outside < 2 || self.corners).then(|| self.value_at(&index))
    }
}

impl Case {
    pub fn array(&self, world: &Communicator) -> Result<Array<i64, IxDyn>> {
        let mut array = Array::<i64, _>::new(world, &self.decomposition)?;
        array.with_halos_mut().fill(UNTOUCHED);
        Ok(array)
    }

    pub fn fill(&self, array: &mut Array<i64, IxDyn>, round: i64) {
        array.fill_with(|index| 3 * self.value_at(index.slice()) + round);
    }

    pub fn check_halos(&self, array: &Array<i64, IxDyn>, round: i64) {
        let owned: Vec<Vec<usize>> =
            (0..self.shape.len()).map(|axis| array.indices(axis).collect()).collect();
        for (index, &value) in array.with_halos().indexed_iter() {
            let expected = self.expected(index.slice(), &owned).map(|value| 3 * value + round);
            assert_eq!(
                value,
                expected.unwrap_or(UNTOUCHED),
                "{index:?} of {:?}",
                self.decomposition
            );
        }
    }
}

fn check_random_arrays(world: &Communicator) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(world.size() as u64);
    for _ in 0..40 {
        let case = Case::random(Case::random_shape(&mut random), &mut random);
        let mut array = case.array(world)?;
        let held = world.all_reduce_value(array.local().len(), transom::op::Sum)?;
        assert_eq!(held, case.shape.iter().product::<usize>());
        for round in 0..3 {
            case.fill(&mut array, round);
            let exchange = array.begin_halo_exchange()?;
            assert!(exchange.local().iter().all(|value| value % 3 == round));
            exchange.end()?;
            case.check_halos(&array, round);
        }
    }
    Ok(())
}

#[test]
fn halos_hold_their_neighbours_elements() {
    for ranks in [1, 2, 4, 6] {
        transom::launch(ranks, check_random_arrays).unwrap();
    }
}

#[test]
fn so_do_halos_across_hosts() {
    transom_tests::across_hosts(4, |_, _| transom::run(check_random_arrays).unwrap());
}

#[test]
fn mistakes_reach_every_rank() {
    transom::launch(3, |world| {
        let class =
            |split: Decomposition<IxDyn>| Array::<u8, _>::new(world, &split).unwrap_err().class();
        let of = |shape: &[usize]| Decomposition::new(shape);
        assert_eq!(class(of(&[])), ErrorClass::Dims);
        assert_eq!(class(of(&[2; 8])), ErrorClass::Dims);
        assert_eq!(class(of(&[5]).halo(2)), ErrorClass::Dims);
        assert_eq!(class(of(&[9, 9]).ranks_along(0, 2)), ErrorClass::Dims);
        assert_eq!(class(of(&[9]).halo(1).block_cyclic(0, 2)), ErrorClass::Dims);
        assert_eq!(class(of(&[9]).periodic(world.rank())), ErrorClass::Dims);
        assert_eq!(class(of(&[9 + world.rank()])), ErrorClass::NotSame);
        assert_eq!(class(of(&[1 << 40, 1 << 40])), ErrorClass::Size);
        assert_eq!(class(of(&[1 << 20, 1 << 30])), ErrorClass::NoMem);

        let mut array = Array::<u8, _>::new(world, &Decomposition::new([9]).halo(1))?;
        let _never_ended = array.begin_halo_exchange()?;
        assert_eq!(array.exchange_halos().unwrap_err().class(), ErrorClass::RmaSync);
        Result::Ok(())
    })
    .unwrap();
}

#[test]
fn a_block_that_is_still_served_is_not_lent() {
    transom::launch(2, |world| {
        let mut array = Array::<i64, _>::new(world, &Decomposition::new([4]).halo(1))?;
        array.fill_with(|index| index as i64);
        let served = array.local().as_ptr();
        drop(array.begin_halo_exchange()?);
        let mut own = array.local_mut();
        assert_ne!(own.as_ptr(), served);
        own += 10;
        let first = 10 + 2 * world.rank() as i64;
        assert_eq!(array.local().to_vec(), [first, first + 1]);
        world.barrier()
    })
    .unwrap();
}
