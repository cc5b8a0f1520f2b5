use transom::op::{self, Located, Max, MaxLoc, Min, MinLoc, Product, Sum};
use transom::{Blocks, Complex, Element, ErrorClass, InPlace, Order, View};

use crate::elements::Padded;
use crate::{LONG, class_of, on};

/// Makes a call in all four forms, each on fresh buffers, and checks what it leaves in the second.
macro_rules! in_every_form {
    ($world:ident.$method:ident($send:expr, $receive:expr $(, $argument:expr)*) => $expected:expr) => {{
        let mut receive = $receive;
        $world.$method($send, &mut receive $(, $argument)*)?;
        assert_eq!(receive, $expected);
        let mut receive = $receive;
        transom::scope(|scope| $world.within(scope).$method($send, &mut receive $(, $argument)*).map(drop))?;
        assert_eq!(receive, $expected);
        assert_eq!($world.nonblocking().$method($send, $receive $(, $argument)*)?.wait()?.1, $expected);
        let mut persistent = $world.persistent().$method($send, $receive $(, $argument)*)?;
        persistent.run()?;
        assert_eq!(persistent.into_buffers()?.1, $expected);
    }};
}

#[test]
fn every_collective_in_every_form() {
    on(3, |world| {
        let rank = world.rank();
        let at_root = |root: Vec<usize>| if rank == 1 { root } else { vec![] };
        in_every_form!(world.gather(vec![rank], at_root(vec![9; 3]), 1) => at_root(vec![0, 1, 2]));
        in_every_form!(world.all_gather(vec![rank], vec![9; 3]) => [0, 1, 2]);
        in_every_form!(world.all_gather(InPlace, vec![rank; 3]) => [0, 1, 2]);
        in_every_form!(world.scatter(at_root(vec![5, 6, 7]), vec![9], 1) => [5 + rank]);
        in_every_form!(world.all_to_all(vec![rank, rank + 3, rank + 6], vec![9; 3]) => [0, 1, 2].map(|from| from + 3 * rank));
        in_every_form!(world.reduce(vec![rank + 2], at_root(vec![9]), Product, 1) => at_root(vec![24]));
        in_every_form!(world.all_reduce(InPlace, vec![rank; LONG], Sum) => vec![3; LONG]);
        in_every_form!(world.reduce_scatter_block(vec![rank, 1, 2], vec![9], Sum) => [[3, 3, 6][rank]]);
        in_every_form!(world.reduce_scatter(vec![rank; 3], vec![9; rank], &[0, 1, 2], Max) => vec![2; rank]);
        in_every_form!(world.scan(vec![rank + 1], vec![9], Sum) => [[1, 3, 6][rank]]);
        in_every_form!(world.exclusive_scan(vec![rank + 1], vec![9], Sum) => [[9, 1, 3][rank]]);

        let line = world.grid(&[false])?;
        in_every_form!(line.neighbor_all_gather(vec![rank], vec![9; 2]) => [[9, 1], [0, 2], [1, 9]][rank]);
        in_every_form!(line.neighbor_all_to_all(vec![rank, rank + 3], vec![9; 2]) => [[9, 1], [3, 2], [4, 9]][rank]);

        assert_eq!(world.nonblocking().broadcast(vec![rank], 2)?.wait()?, [2]);
        assert_eq!(world.nonblocking().all_to_all_in_place(vec![rank; 3])?.wait()?, [0, 1, 2]);
        let mut dealt = [rank + 4, 5, 6];
        if rank == 0 {
            world.scatter_in_place(&dealt)?
        } else {
            world.scatter(None::<&usize>, &mut dealt[0], 0)?
        }
        assert_eq!(dealt[0], rank + 4);
        world.nonblocking().barrier()?.wait()
    });
}

#[test]
fn blocks_of_different_shapes() {
    on(2, |world| {
        let (rank, matrix) = (world.rank(), [1, 2, 3, 4, 5, 6]);
        let mut all = [0; 5];
        world.all_gather(&matrix[..=rank], Blocks::with_ranges(&mut all, [4..5, 0..2])?)?;
        assert_eq!(all, [1, 2, 0, 0, 1]);

        let column = i32::datatype().vector(2, 1, 3)?.resized(0, 1)?;
        let mut mine = [0; 2];
        world.scatter(View::new(&matrix, 2, &column)?, &mut mine, 0)?;
        assert_eq!(mine, [[1, 4], [2, 5]][rank]);

        let slab = |start| i32::datatype().subarray(&[2, 3], &[2, 2], &[0, start], Order::C);
        let mut mine = [0; 4];
        world.scatter(Blocks::with_datatypes(&matrix, &[slab(0)?, slab(1)?])?, &mut mine, 0)?;
        assert_eq!(mine, [[1, 2, 4, 5], [2, 3, 5, 6]][rank]);
        assert_eq!(class_of(world.all_gather(&1, &mut all)), ErrorClass::Count);
        Ok(())
    });
}

#[test]
fn values_and_lists() {
    on(3, |world| {
        let rank = world.rank();
        let lists: Vec<Vec<usize>> = (0..3).map(|len| vec![len; len]).collect();
        assert_eq!(world.broadcast_value([rank; 2], 1)?, [1, 1]);
        assert_eq!(world.gather_value(rank, 2)?, (rank == 2).then(|| vec![0, 1, 2]));
        assert_eq!(world.all_gather_value([rank; 2])?, [[0; 2], [1; 2], [2; 2]]);
        assert_eq!(world.scatter_value(&[4, 5, 6], 0)?, 4 + rank);
        assert_eq!(world.gather_vecs(&lists[rank], 1)?, (rank == 1).then(|| lists.clone()));
        assert_eq!(world.all_gather_vecs(&lists[rank])?, lists);
        assert_eq!(world.scatter_vecs(if rank == 0 { &lists } else { &[] }, 0)?, lists[rank]);
        assert_eq!(world.all_to_all_vecs(&lists)?, vec![lists[rank].clone(); 3]);
        let mut text = lists[rank].clone();
        world.broadcast_vec(&mut text, 2)?;
        assert_eq!(text, [2, 2]);

        assert_eq!(world.reduce_value(rank as f64, Max, 0)?, (rank == 0).then_some(2.0));
        assert_eq!(world.scan_value(rank, Sum)?, [0, 1, 3][rank]);
        assert_eq!(world.exclusive_scan_value(5 - rank, Min)?, [None, Some(5), Some(4)][rank]);
        assert_eq!(
            (world.all(rank > 0)?, world.any(rank > 1)?, world.any(false)?),
            (false, true, false)
        );
        Ok(())
    });
}

#[test]
fn too_few_values_or_lists_are_errors() {
    on(1, |world| {
        assert!(world.scatter_value::<u8>(&[], 0).is_err());
        assert!(world.scatter_vecs::<u8>(&[], 0).is_err());
        assert!(world.all_to_all_vecs::<u8>(&[]).is_err());
        Ok(())
    });
}

#[test]
fn operations_on_pairs_arrays_and_complex_numbers() {
    on(3, |world| {
        let mine = Located { value: [2.0_f32, -1.0, 2.0][world.rank()], index: world.rank() };
        assert_eq!(world.all_reduce_value(mine, MinLoc)?, Located { value: -1.0, index: 1 });
        assert_eq!(world.all_reduce_value(mine, MaxLoc)?, Located { value: 2.0, index: 0 });
        assert_eq!(world.all_reduce_value([[1, world.rank()]; 2], Sum)?, [[3, 3]; 2]);
        assert_eq!(
            world.all_reduce_value(Complex::new(0.0, 2.0), Product)?,
            Complex::new(0.0, -8.0)
        );
        let mut local = [0b110_u8, 0];
        op::reduce_local(&[0b011, 1], &mut local, op::BitXor)?;
        assert_eq!(local, [0b101, 1]);
        Ok(())
    });
}

#[test]
fn closures_see_ranks_in_order() {
    on(5, |world| {
        let digit = Padded { small: 1, large: world.rank() as u64 + 1, last: 0 };
        let append = |a: Padded, b: Padded| Padded {
            small: a.small + b.small,
            large: a.large * 10_u64.pow(b.small.into()) + b.large,
            last: 0,
        };
        for len in [1, 3, 50_000].repeat(8) {
            let mut digits = vec![digit; len];
            world.all_reduce(InPlace, &mut digits, append)?;
            assert_eq!(digits, vec![Padded { small: 5, large: 12345, last: 0 }; len]);
        }
        assert_eq!(world.scan_value(world.rank(), |first: usize, _| first)?, 0);
        let every_other = u8::datatype().vector(2, 1, 2)?;
        assert_eq!(
            class_of(world.all_reduce(InPlace, every_other.over(vec![0; 3])?, u8::max)),
            ErrorClass::Op
        );
        Ok(())
    });
}
