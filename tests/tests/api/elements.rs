use transom::{Blocks, Complex, Datatype, Element, ErrorClass, Order, View, pack, unpack};

use crate::class_of;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
pub struct Padded {
    pub small: u8,
    pub large: u64,
    pub last: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Generic<T, const N: usize>(u8, [T; N], Complex<f32>);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C, packed)]
struct Packed(u8, u32);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Nothing;

const PADDED: Padded = Padded { small: 1, large: 2, last: 3 };

fn round_trip<T: Element + PartialEq + std::fmt::Debug>(value: T, size: usize) {
    let mut copy = [T::zeroed(); 20];
    let bytes = pack(&[value; 20]);
    assert_eq!(bytes.len(), 20 * size);
    assert_eq!(unpack(&bytes, &mut copy), Ok(&[][..]));
    assert_eq!(copy, [value; 20]);
}

#[test]
fn structs_travel_without_their_padding() {
    assert_eq!(pack(&PADDED), [1, 2, 0, 0, 0, 0, 0, 0, 0, 3, 0]);
    round_trip(PADDED, 11);
    round_trip(Generic(7, [PADDED; 2], Complex::new(1.0, 2.0)), 31);
    round_trip(Generic(7, [1.5_f32; 3], Complex::new(1.0, 2.0)), 21);
    round_trip(Packed(1, 2), 5);
    round_trip(Nothing, 0);
}

#[test]
fn external32_is_big_endian() {
    let bytes = transom::pack_external32(&PADDED).unwrap();
    assert_eq!(bytes, [1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 3]);
    let mut copy = Padded::zeroed();
    assert_eq!(class_of(transom::unpack_external32(&bytes[1..], &mut copy)), ErrorClass::Truncate);
    transom::unpack_external32(&bytes, &mut copy).unwrap();
    assert_eq!(copy, PADDED);
}

#[test]
fn fields_can_be_picked_out() -> transom::Result<()> {
    let (small, last) =
        (Datatype::field(|it: &Padded| &it.small)?, Datatype::field(|it: &Padded| &it.last)?);
    let both = Datatype::structure(&[(0, &last), (0, &small)])?;
    let mut values = [PADDED; 2];
    unpack(&[4, 0, 5, 6, 0, 7], View::new(&mut values, 2, &both)?)?;
    assert_eq!(
        values,
        [Padded { small: 5, large: 2, last: 4 }, Padded { small: 7, large: 2, last: 6 }]
    );
    assert_eq!(class_of(Datatype::field(|_: &Padded| &0_u8)), ErrorClass::Type);
    Ok(())
}

#[test]
fn a_datatype_must_stay_within_its_buffer() -> transom::Result<()> {
    let (item, data) = (u16::datatype(), [0_u16; 10]);
    let column = item.vector(4, 1, 3)?;
    assert_eq!(pack(column.over(&data)?).len(), 8);
    let error = column.over(&data[1..]).unwrap_err();
    assert_eq!(error.to_string(), "the datatype reaches elements 0 to 9, but the buffer has 9");
    assert_eq!(class_of(item.vector(2, 1, -1)?.over(&data)), ErrorClass::Buffer);
    assert_eq!(class_of(View::new(&data, 2, &item.resized(0, -1)?)), ErrorClass::Buffer);
    assert_eq!(class_of(View::new(&data, usize::MAX, &column)), ErrorClass::Count);
    assert_eq!(class_of(item.over(column.over(&data)?)), ErrorClass::Type);
    assert_eq!(class_of(item.over(None::<&[u16]>)), ErrorClass::Buffer);
    assert_eq!(class_of(item.hvector(2, 1, isize::MAX)), ErrorClass::Arg);

    assert_eq!(class_of(Blocks::with_counts(&data, &[5, 6])), ErrorClass::Buffer);
    assert_eq!(class_of(Blocks::with_counts(&data, &[5, usize::MAX])), ErrorClass::Buffer);
    let corner = item.subarray(&[4, 4], &[1, 1], &[3, 3], Order::C)?;
    assert_eq!(class_of(Blocks::with_datatypes(&data, &[column, corner])), ErrorClass::Buffer);
    Ok(())
}
