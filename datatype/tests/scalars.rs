//! The predefined operations and external32 on each kind of scalar.

use std::fmt::Debug;

use transom_datatype::Builtin::{self, *};
use transom_datatype::Primitive::{self, *};
use transom_datatype::{Buffer, Datatype, Kernel, Reduction, TypeError, external32};

fn buffer<T>(values: &mut [T], datatype: impl Into<Datatype>) -> Buffer {
    // SAFETY: each test gives the datatype of `T`, and keeps the values while it uses the buffer.
    unsafe { Buffer::new(values.as_mut_ptr().expose_provenance(), values.len(), datatype.into()) }
}

/// Checks every length that can end a vector loop differently.
fn check<T: Copy + PartialEq + Debug>(
    op: Builtin,
    datatype: impl Into<Datatype>,
    cases: &[[T; 3]],
) {
    let datatype = datatype.into();
    let reduction = Reduction::new(&op.into(), &datatype).unwrap();
    for len in [0, 1, 7, 8, 33, cases.len() + 200] {
        let column = |which: usize| -> Vec<T> {
            cases.iter().cycle().take(len).map(|case| case[which]).collect()
        };
        let mut values = [column(0), column(1), column(0)];
        let [left, right, out] = values.each_mut().map(|values| buffer(values, datatype.clone()));
        reduction.combine(&left, &right, &out);
        reduction.apply(&left, &right);
        assert_eq!(values, [column(0), column(2), column(2)], "{op} on {datatype:?}");
    }
}

#[test]
fn integers() {
    macro_rules! check_all {
        ($($integer:ident: $($primitive:ident)*;)*) => {$($(
            let edges: [$integer; 6] = [0, 1, 2, 77, $integer::MAX, $integer::MIN];
            let models: [(Builtin, fn($integer, $integer) -> $integer); 10] = [
                (Max, Ord::max),
                (Min, Ord::min),
                (Sum, $integer::wrapping_add),
                (Prod, $integer::wrapping_mul),
                (Land, |a, b| (a != 0 && b != 0).into()),
                (Lor, |a, b| (a != 0 || b != 0).into()),
                (Lxor, |a, b| ((a != 0) != (b != 0)).into()),
                (Band, |a, b| a & b),
                (Bor, |a, b| a | b),
                (Bxor, |a, b| a ^ b),
            ];
            for (op, model) in models {
                check(op, $primitive, edges.map(|a| edges.map(|b| [a, b, model(a, b)])).as_flattened());
            }
        )*)*};
    }
    check_all! {
        i8: SignedChar Int8 Integer1;
        i16: Short Int16 Integer2;
        i32: Int Int32 Integer Integer4;
        i64: Long LongLong Int64 Aint Offset Count Integer8;
        i128: Integer16;
        u8: UnsignedChar Uint8;
        u16: UnsignedShort Uint16;
        u32: Unsigned Uint32;
        u64: UnsignedLong UnsignedLongLong Uint64;
    }
}

fn floats<T: Copy + PartialEq + Debug>(real: Primitive, complex: Primitive, of: impl Fn(f64) -> T) {
    for (op, result) in [(Sum, -0.5), (Prod, -3.0), (Max, 1.5), (Min, -2.0)] {
        check(op, real, &[[1.5, -2.0, result].map(&of), [-2.0, 1.5, result].map(&of)]);
    }
    for (op, result) in [(Sum, [4.0, 6.0]), (Prod, [-5.0, 10.0])] {
        check(op, complex, &[[[1.0, 2.0], [3.0, 4.0], result].map(|parts| parts.map(&of))]);
    }
}

/// The sign, the unbiased exponent and the 52 bits of fraction of a normal number.
fn fields(value: f64) -> (u128, i32, u128) {
    let bits = u128::from(value.to_bits());
    (bits >> 63, (bits >> 52 & 0x7ff) as i32 - 1023, bits & ((1 << 52) - 1))
}

fn binary128(value: f64) -> u128 {
    let (sign, exponent, fraction) = fields(value);
    sign << 127 | ((exponent + 16383) as u128) << 112 | fraction << 60
}

fn long_double(value: f64) -> u128 {
    let (sign, exponent, fraction) = fields(value);
    let extended = sign << 79 | ((exponent + 16383) as u128) << 64 | 1 << 63 | fraction << 11;
    if cfg!(target_arch = "x86_64") { extended } else { binary128(value) }
}

#[test]
fn reals_and_complex_numbers() {
    floats(Float, CFloatComplex, |value| value as f32);
    floats(Real, Complex, |value| value as f32);
    floats(Double, CxxDoubleComplex, |value| value);
    floats(Real16, Complex32, binary128);
    floats(LongDouble, CLongDoubleComplex, long_double);
    floats(Real2, Complex4, |value| {
        let (sign, exponent, fraction) = fields(value);
        (sign << 15 | ((exponent + 15) as u128) << 10 | fraction >> 42) as u16
    });
}

#[test]
fn locations_prefer_the_lower_index() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct Pair<V, I>(V, I);

    fn both<V: Copy + PartialEq + Debug, I: Copy + PartialEq + Debug + From<u8>>(
        datatype: Datatype,
        low: V,
        high: V,
    ) {
        assert_eq!(datatype.extent() as usize, size_of::<Pair<V, I>>());
        let [low, high, later] =
            [Pair(low, I::from(5)), Pair(high, 3.into()), Pair(high, 4.into())];
        let ties = [[high, later, high], [later, high, high]];
        check(MinLoc, datatype.clone(), &[[low, high, low], [high, low, low], ties[0], ties[1]]);
        check(MaxLoc, datatype, &[[low, high, high], [later, low, later], ties[0], ties[1]]);
    }
    both::<f32, i32>(FloatInt.into(), -2.0, -1.0);
    both::<f64, i32>(DoubleInt.into(), -2.0, 1.0);
    both::<i16, i32>(ShortInt.into(), -2, 1);
    both::<i64, i32>(LongInt.into(), -2, 1);
    both::<i32, i32>(TwoInteger.into(), -2, 1);
    both::<f64, f64>(TwoDoublePrecision.into(), -2.0, 1.0);
    both::<u128, i32>(LongDoubleInt.into(), long_double(-2.0), long_double(1.0));
    both::<u8, u64>(Datatype::value_index(Uint8, Uint64).unwrap(), 1, 200);
    assert_eq!(Datatype::value_index(Double, Int).unwrap().as_primitive(), Some(DoubleInt));
    assert!(Datatype::value_index(Int, Double).is_err());
}

#[test]
fn undefined_combinations_are_refused() {
    let allowed = |primitive: Primitive| -> Vec<Builtin> {
        let is_allowed = |op: &Builtin| Reduction::new(&(*op).into(), &primitive.into()).is_ok();
        Builtin::ALL.into_iter().filter(is_allowed).collect()
    };
    assert_eq!(allowed(Byte), [Band, Bor, Bxor]);
    assert_eq!(allowed(CBool), [Land, Lor, Lxor]);
    assert_eq!(allowed(Double), [Max, Min, Sum, Prod, Land, Lor, Lxor]);
    assert_eq!(allowed(Complex), [Sum, Prod]);
    assert_eq!(allowed(TwoInt), [MinLoc, MaxLoc]);
    assert_eq!([allowed(Packed), allowed(Wchar)], [[], []]);
    let mixed = Datatype::structure(&[1, 1], &[0, 4], &[Int.into(), Float.into()]).unwrap();
    assert_eq!(Reduction::new(&Sum.into(), &mixed).err(), Some(TypeError::Mixed { op: Sum }));
    let message = Kernel::new(Band, Double.unit()).err().unwrap().to_string();
    assert_eq!(message, "MPI_BAND is not defined on MPI_DOUBLE");
}

#[test]
fn kernels_survive_a_trip_as_bits() {
    for (op, primitive) in [(Sum, Double), (MaxLoc, ShortInt), (Replace, Character)] {
        let kernel =
            Kernel::from_bits(Kernel::new(op, primitive.unit()).unwrap().to_bits()).unwrap();
        assert_eq!((kernel.op(), kernel.unit()), (op, primitive.unit()));
    }
}

#[test]
fn external32_sizes_and_bytes() {
    fn round_trip<T: Copy + Default + PartialEq + Debug>(
        primitive: Primitive,
        value: T,
        expected: &[u8],
    ) {
        let (mut from, mut to, mut bytes) = ([value], [T::default()], [0; 32]);
        let done = external32::encode(&buffer(&mut from, primitive), 0, &mut bytes).unwrap();
        assert_eq!(&bytes[..done.external], expected);
        external32::decode(&buffer(&mut to, primitive), 0, expected);
        assert_eq!(to, from);
    }
    round_trip(Long, -2i64, &[255, 255, 255, 254]);
    round_trip(UnsignedLong, 0xfffffffeu64, &[255, 255, 255, 254]);
    round_trip(Wchar, 0xe9e8u32, &[0xe9, 0xe8]);
    round_trip(LongDouble, long_double(-1.1), &binary128(-1.1).to_be_bytes());
    let error = external32::encode(&buffer(&mut [1i64 << 31], Long), 0, &mut [0; 4]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the MPI_LONG value 2147483648 does not fit the 4 bytes it has in external32"
    );
}
