//! Several halos at once, redistribution, gather and scatter, between random decompositions.

use transom::array::ndarray::{ArrayD, Dimension, Ix1, Ix2};
use transom::array::{Array, Decomposition, exchange_halos};
use transom::{Communicator, ErrorClass, Result};

use crate::halos::Case;

fn check_random_transfers(world: &Communicator) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(world.size() as u64);
    for _ in 0..15 {
        let shape = Case::random_shape(&mut random);
        let shapes = [shape.clone(), shape.clone(), Case::random_shape(&mut random)];
        let cases = shapes.map(|shape| Case::random(shape, &mut random));
        let mut arrays = [cases[0].array(world)?, cases[1].array(world)?, cases[2].array(world)?];
        for round in 0..3 {
            let ([from, to, other], root) = (&mut arrays, random.usize(..world.size()));
            let whole = ArrayD::from_shape_fn(&shape[..], |index| {
                3 * cases[0].value_at(index.slice()) + round
            });
            from.scatter(root, (world.rank() == root).then(|| whole.view()))?;
            to.redistribute_from(from)?;
            cases[2].fill(other, round);
            exchange_halos(&mut [from, to, other])?;
            assert_eq!(to.gather(root)?, (world.rank() == root).then_some(whole));
            cases.iter().zip(&arrays).for_each(|(case, array)| case.check_halos(array, round));
        }
    }
    Ok(())
}

#[test]
fn every_element_reaches_its_place() {
    for ranks in [1, 2, 6] {
        transom::launch(ranks, check_random_transfers).unwrap();
    }
}

#[test]
fn also_across_hosts() {
    transom_tests::across_hosts(4, |_, _| transom::run(check_random_transfers).unwrap());
}

#[test]
fn mistakes_reach_every_rank() {
    transom::launch(2, |world| {
        let line = |len| Array::<f32, Ix1>::new(world, &Decomposition::new([len]).halo(1));
        let (mut a, mut b, mut longer) = (line(8)?, line(8)?, line(9)?);
        let mut bytes = Array::<u8, Ix2>::new(world, &Decomposition::new([4, 4]).halo(1))?;
        let mut alone =
            Array::<f32, Ix1>::new(&world.split(world.rank())?, &Decomposition::new([8]))?;
        let class = |outcome: Result<()>| outcome.unwrap_err().class();
        assert_eq!(class(longer.redistribute_from(&a)), ErrorClass::Dims);
        assert_eq!(class(alone.redistribute_from(&a)), ErrorClass::Comm);
        let second = if world.rank() == 0 { &mut b } else { &mut longer };
        assert_eq!(class(exchange_halos(&mut [&mut a, second])), ErrorClass::NotSame);
        assert_eq!(class(a.gather(2).map(drop)), ErrorClass::Root);
        assert_eq!(class(a.gather(world.rank()).map(drop)), ErrorClass::NotSame);
        assert_eq!(class(a.scatter(1, None)), ErrorClass::Buffer);
        assert_eq!(class(a.scatter(1, Some((&[0.0; 7]).into()))), ErrorClass::Dims);
        exchange_halos(&mut [&mut a, &mut bytes])
    })
    .unwrap();
}
