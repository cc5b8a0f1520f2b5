//! Types that are very deep, very large or impossible.

use transom_datatype::Primitive::*;
use transom_datatype::{
    Constructor, Datatype, Distributed, Distribution, Layout, Order, Scratch, TypeError, external32,
};

#[test]
fn any_depth_needs_no_stack() {
    const DEPTH: usize = 100_000;
    let mut datatype = Datatype::of(Short);
    for level in 1..=DEPTH as isize {
        datatype =
            Datatype::structure(&[1, 1], &[0, 2 + 2 * level], &[datatype, Char.into()]).unwrap();
    }
    assert!(datatype.layout().runs(2..DEPTH + 2).eq((2..DEPTH as isize + 2).map(|at| (2 * at, 1))));
    assert_eq!(datatype.elements_in(3), Some(2));
    assert_eq!(datatype.signature(0).nth(DEPTH + 1), Some((Short, 1)));
    assert_eq!(&Layout::from_bytes(&datatype.layout().to_bytes()).unwrap(), datatype.layout());
    assert_eq!(external32::file_type(&datatype).unwrap().size(), DEPTH + 2);
}

#[test]
fn a_type_costs_what_its_description_costs() {
    let side = 1 << 19;
    let inner =
        Datatype::of(Double).subarray(&[side; 3], &[side - 2; 3], &[1; 3], Order::C).unwrap();
    assert!(inner.layout().to_bytes().len() < 128);
    assert_eq!(
        inner.layout().offset_of(inner.size() - 8),
        inner.true_lower_bound() + inner.true_extent() - 8
    );

    let mut doubled = Datatype::of(Byte);
    for _ in 0..40 {
        let offsets = [0, doubled.extent() + 1];
        doubled = Datatype::structure(&[1, 1], &offsets, &[doubled.clone(), doubled]).unwrap();
    }
    assert_eq!(doubled.layout().bytes_before(doubled.extent() / 2), 1 << 39);

    let evenly: Vec<isize> = (0..10_000).map(|block| 7 * block).collect();
    let int = Datatype::of(Int);
    assert_eq!(
        int.indexed_block(2, &evenly).unwrap().layout(),
        int.vector(10_000, 2, 7).unwrap().layout()
    );
}

#[test]
fn overflow_is_an_error() {
    let (int, max) = (Datatype::of(Int), isize::MAX);
    for result in [
        int.contiguous(1 << 61),
        int.contiguous(usize::MAX),
        int.vector(2, 1, max),
        int.vector(usize::MAX, usize::MAX, max),
        int.hvector(1 << 62, 1, 0),
        int.hindexed_block(1, &[max - 2]),
        int.hindexed_block(1, &[-max / 2 - 8, max / 2]),
        int.resized(1, max),
        int.subarray(&[1 << 31; 2], &[1; 2], &[0; 2], Order::C),
    ] {
        assert_eq!(result.unwrap_err(), TypeError::Overflow);
    }
    assert!(int.checked_len(1 << 61).is_err());
    assert!(int.resized(0, 1 << 40).unwrap().span(1 << 30).is_err());
    assert!(matches!(Scratch::new(1 << 60, &int), Err(TypeError::OutOfMemory { .. })));
}

#[test]
fn bad_arguments_are_named() {
    let int = Datatype::of(Int);
    let message = |result: Result<Datatype, TypeError>| result.unwrap_err().to_string();
    assert_eq!(message(int.indexed(&[1, 1], &[0])), "there are 1 displacements where 2 are needed");
    assert_eq!(
        message(int.subarray(&[4, 5], &[2, 3], &[0, 3], Order::C)),
        "dimension 1 has 5 elements, so 3 from index 3 do not fit"
    );
    let axis =
        Distributed { size: 10, distribution: Distribution::Block, block: Some(3), processes: 3 };
    assert_eq!(
        message(int.darray(3, 0, &[axis], Order::C)),
        "dimension 0 of 10 cannot go to 3 processes in blocks of 3"
    );
    assert_eq!(
        message(int.darray(4, 0, &[axis], Order::C)),
        "the process grid does not have 4 processes"
    );
    assert_eq!(message(int.darray(3, 3, &[axis], Order::C)), "rank 3 is not one of 3 processes");
}

#[test]
fn fortran_kinds() {
    let integer =
        |range| Datatype::build(Constructor::F90Integer { range }).map(|kind| kind.size()).ok();
    assert_eq!(
        [2, 3, 9, 10, 38, 39].map(integer),
        [Some(1), Some(2), Some(4), Some(8), Some(16), None]
    );
    let real = |precision, range| {
        Datatype::build(Constructor::F90Real { precision, range }).ok()?.sole_primitive()
    };
    assert_eq!(real(Some(6), None), Some(Real4));
    assert_eq!(real(Some(6), Some(38)), Some(Real8));
    assert_eq!(real(Some(33), None), Some(Real16));
    assert_eq!((real(Some(34), None), real(None, None)), (None, None));
}

#[test]
fn file_types_scale_only_portable_displacements() {
    let long = Datatype::of(Long);
    let extent =
        |datatype: Result<Datatype, _>| external32::file_type(&datatype.unwrap()).unwrap().extent();
    assert_eq!(extent(long.vector(2, 1, 3)), 16);
    assert_eq!(extent(long.hvector(2, 1, 24)), 28);
    assert_eq!(extent(long.subarray(&[5], &[1], &[2], Order::C)), 20);
    assert_eq!(extent(Datatype::of(ShortInt).contiguous(2)), 12);
}
