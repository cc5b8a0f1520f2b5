//! Random datatypes against their type maps, written out in full.

mod typemap;

use std::collections::HashSet;

use fastrand::Rng;
use transom_datatype::Primitive::{self, *};
use transom_datatype::{Buffer, Builtin, Kernel, Layout, Scratch, external32};
use typemap::{Pair, random};

const MIXED: &[Primitive] =
    &[Byte, Short, Int, Double, CDoubleComplex, ShortInt, DoubleInt, TwoInt];

/// Runs `check` on random types with a count of items, and names the seed of a failure.
fn for_types(primitives: &[Primitive], check: impl Fn(&mut Rng, &Pair, usize)) {
    struct Seed(u64);
    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("with seed {}", self.0);
            }
        }
    }
    for seed in (0..4000).map(Seed) {
        let mut rng = Rng::with_seed(seed.0);
        let pair = random(&mut rng, primitives);
        let count =
            if pair.0.size() < 100 && rng.bool() { rng.usize(..300) } else { rng.usize(..4) };
        check(&mut rng, &pair, count);
    }
}

/// Random bytes around the data of `count` items, and the index of each data byte among them.
struct Memory {
    bytes: Vec<u8>,
    places: Vec<usize>,
    buffer: Buffer,
}

impl Memory {
    fn new(rng: &mut Rng, (datatype, map): &Pair, count: usize) -> Memory {
        let span = datatype.span(count).unwrap();
        let mut bytes = vec![0; span.len() + 128];
        rng.fill(&mut bytes);
        let origin = 64 - span.start;
        let address = bytes.as_mut_ptr().expose_provenance().wrapping_add_signed(origin);
        let places = map.bytes(count).iter().map(|offset| (origin + offset) as usize).collect();
        // SAFETY: the bytes cover the span and live as long as the buffer.
        Memory { bytes, places, buffer: unsafe { Buffer::new(address, count, datatype.clone()) } }
    }

    fn packed(&self) -> Vec<u8> {
        self.places.iter().map(|&place| self.bytes[place]).collect()
    }

    fn can_receive(&self) -> bool {
        self.places.iter().collect::<HashSet<_>>().len() == self.places.len()
    }

    /// All the bytes as they would be with `data` stored from packed offset `at` on.
    fn with(&self, at: usize, data: &[u8]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        self.places[at..].iter().zip(data).for_each(|(&place, &byte)| bytes[place] = byte);
        bytes
    }
}

fn ranges(rng: &mut Rng, len: usize) -> [std::ops::Range<usize>; 3] {
    let (start, end) = (rng.usize(..=len), rng.usize(..=len));
    [0..len, start..rng.usize(start..=len), end.saturating_sub(40)..end]
}

#[test]
fn sizes_and_bounds() {
    for_types(MIXED, |_, (datatype, map), count| {
        assert_eq!((datatype.lower_bound(), datatype.extent()), map.bounds());
        let (start, end) = map.true_bounds().unwrap_or((0, 0));
        assert_eq!((datatype.true_lower_bound(), datatype.true_extent()), (start, end - start));
        assert_eq!(datatype.layout().true_bounds(), start..end);
        let bytes = map.bytes(count);
        assert_eq!(datatype.checked_len(count), Ok(bytes.len()));
        let span =
            bytes.iter().min().zip(bytes.iter().max()).map_or(0..0, |(&low, high)| low..high + 1);
        assert_eq!(datatype.span(count), Ok(span));
        assert_eq!(
            datatype.is_contiguous(count),
            bytes.windows(2).all(|pair| pair[0] + 1 == pair[1])
        );
    });
}

#[test]
fn runs_from_any_position() {
    for_types(MIXED, |rng, (datatype, map), count| {
        let bytes = map.bytes(count);
        let layout = Layout::from_bytes(&datatype.layout().to_bytes()).unwrap();
        assert_eq!(&layout, datatype.layout());
        for range in ranges(rng, bytes.len()) {
            let runs =
                bytes[range.clone()].chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len()));
            assert!(layout.runs(range).eq(runs));
        }
    });
}

#[test]
fn bytes_before_inverts_seeking() {
    for_types(MIXED, |rng, (datatype, map), _| {
        let (layout, bytes) = (datatype.layout(), map.bytes(3));
        assert_eq!(layout.is_monotonic(), bytes.is_sorted_by(|a, b| a < b));
        assert_eq!(layout.is_monotonic_within_item(), map.bytes(1).is_sorted_by(|a, b| a < b));
        for _ in (0..20).filter(|_| layout.is_monotonic() && !bytes.is_empty()) {
            let offset = rng.isize(bytes[0] - 3..=bytes[bytes.len() - 1]);
            let before = bytes.partition_point(|&byte| byte < offset);
            assert_eq!(layout.bytes_before(offset), before);
            assert_eq!(layout.offset_of(before), bytes[before]);
        }
    });
}

#[test]
fn packing_and_unpacking_leave_gaps_alone() {
    for_types(MIXED, |rng, pair, count| {
        let memory = Memory::new(rng, pair, count);
        for range in ranges(rng, memory.places.len()) {
            let mut data = vec![0; range.len()];
            memory.buffer.pack(range.start, &mut data);
            assert_eq!(data, memory.packed()[range.clone()]);
            if memory.can_receive() {
                rng.fill(&mut data);
                let expected = memory.with(range.start, &data);
                memory.buffer.unpack(range.start, &data);
                assert_eq!(memory.bytes, expected);
            }
        }
    });
}

/// A second buffer with about as much data: now and then of the very same type.
fn partner(rng: &mut Rng, primitives: &[Primitive], pair: &Pair, len: usize) -> Memory {
    let other = if rng.usize(..4) == 0 { pair.clone() } else { random(rng, primitives) };
    let count = len.div_ceil(other.0.size().max(1)).min(300);
    Memory::new(rng, &other, count)
}

#[test]
fn copying_between_any_two() {
    for_types(MIXED, |rng, pair, count| {
        let to = Memory::new(rng, pair, count);
        let from = partner(rng, MIXED, pair, to.places.len());
        let len = to.places.len().min(from.places.len());
        for range in ranges(rng, len).into_iter().filter(|_| to.can_receive()) {
            let at = if rng.bool() { range.start } else { rng.usize(..=len - range.len()) };
            let expected = to.with(at, &from.packed()[range.clone()]);
            to.buffer.copy_range(at, &from.buffer, range.start, range.len());
            assert_eq!(to.bytes, expected);
        }
    });
}

#[test]
fn accumulating_between_any_two() {
    let word = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap());
    for_types(&[Int], |rng, pair, count| {
        let to = Memory::new(rng, pair, count);
        let from = partner(rng, &[Int], pair, to.places.len());
        let words = to.places.len().min(from.places.len()) / 4;
        let kernel = Kernel::for_datatype(Builtin::Sum, &pair.0).unwrap();
        for range in ranges(rng, words).into_iter().filter(|_| to.can_receive()) {
            let (at, len) = (range.start * 4, range.len() * 4);
            let (left, right) = (from.packed(), to.packed());
            let terms = left[..len].chunks(4).zip(right[at..].chunks(4));
            let sums: Vec<u8> =
                terms.flat_map(|(a, b)| word(a).wrapping_add(word(b)).to_le_bytes()).collect();
            let expected = to.with(at, &sums);
            kernel.accumulate(&to.buffer, at, &from.buffer, 0, len);
            assert_eq!(to.bytes, expected);
        }
    });
}

#[test]
fn scratch_holds_the_data() {
    for_types(MIXED, |rng, pair, count| {
        let (from, scratch) =
            (Memory::new(rng, pair, count), Scratch::new(count, &pair.0).unwrap());
        assert_eq!(scratch.buffer().address() % pair.0.alignment(), 0);
        scratch.buffer().copy_from(&from.buffer, from.buffer.len());
        let mut data = vec![0; from.buffer.len()];
        scratch.buffer().pack(0, &mut data);
        assert_eq!(data, from.packed());
    });
}

#[test]
fn element_counts_and_signatures() {
    for_types(MIXED, |rng, (datatype, map), _| {
        let scalars: Vec<Primitive> =
            map.scalars().chain(map.scalars()).map(|entry| entry.0).collect();
        assert_eq!(datatype.elements() * 2, scalars.len());
        assert_eq!(datatype.elements_in(0), Some(0));
        for _ in (0..5).filter(|_| !scalars.is_empty()) {
            let (before, after) = scalars.split_at(rng.usize(..scalars.len()));
            let bytes = before.iter().map(|scalar| scalar.size()).sum();
            assert_eq!(datatype.bytes_of_elements(before.len()), bytes);
            assert_eq!(datatype.elements_in(bytes), Some(before.len()));
            assert_eq!(datatype.elements_in(bytes + 1).is_some(), after[0].size() == 1);
            let signature = datatype
                .signature(bytes)
                .flat_map(|(scalar, count)| std::iter::repeat_n(scalar, count));
            assert!(signature.take(after.len()).eq(after.iter().copied()));
        }
    });
}

#[test]
fn external32_in_pieces() {
    for_types(MIXED, |rng, pair, count| {
        let (from, to) = (Memory::new(rng, pair, count), Memory::new(rng, pair, count));
        let (mut expected, mut at) = (from.packed(), 0);
        for (scalar, _) in (0..count).flat_map(|_| pair.1.scalars()) {
            expected[at..at + scalar.size()]
                .chunks_mut(scalar.size().min(8))
                .for_each(<[u8]>::reverse);
            at += scalar.size();
        }
        let restored = to.with(0, &from.packed());
        let (mut external, mut native) = (Vec::<u8>::new(), 0);
        while native < from.buffer.len() {
            let mut piece = vec![0; rng.usize(..expected.len() + 20)];
            let done = external32::encode(&from.buffer, native, &mut piece).unwrap();
            assert_eq!(external32::decode(&to.buffer, native, &piece), done);
            external.extend(&piece[..done.external]);
            native += done.native;
        }
        assert_eq!(external, expected);
        assert!(!to.can_receive() || to.bytes == restored);
        assert_eq!(external32::file_type(&pair.0).unwrap().size(), pair.0.external_size());
    });
}

#[test]
fn damaged_layouts_are_refused_or_consistent() {
    for_types(MIXED, |rng, (datatype, _), _| {
        let mut bytes = datatype.layout().to_bytes();
        assert!(Layout::from_bytes(&bytes[..rng.usize(..bytes.len())]).is_err());
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        let Ok(layout) = Layout::from_bytes(&bytes) else { return };
        let (bounds, len) = (layout.true_bounds(), layout.size().min(2000));
        let mut found = 0;
        for (offset, len) in layout.runs(layout.size() - len..layout.size()) {
            assert!(bounds.start <= offset && offset + len as isize <= bounds.end);
            found += len;
        }
        assert_eq!(found, len);
    });
}
