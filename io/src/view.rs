//! Views (section 14.3): which bytes of the file a rank sees, and in what order.
//!
//! A *position* counts the bytes that the view shows, an *offset* all bytes of the file. Either
//! is found from the other by descending the filetype's layout, so nothing is ever flattened.

use std::ops::Range;

use transom_comm::{Result, bail};
use transom_datatype::Footprint;
use transom_datatype::{Batch, Datatype, Layout, Primitive};
use zerocopy::{FromBytes, IntoBytes};

use crate::Representation;

/// A rank's view of a file.
#[derive(Clone)]
pub struct View {
    etype: Datatype,
    filetype: Datatype,
    representation: Representation,
    /// In the file's representation, like the maps.
    etype_size: usize,
    map: Map,
    /// For a filetype whose data is in order but reaches into its next copy: the first copy alone.
    first_tile: Option<Map>,
    /// Where it starts, if it shows all bytes from there on as they are.
    plain_start: Option<u64>,
}

impl Default for View {
    fn default() -> View {
        let byte = Datatype::of(Primitive::Byte);
        View::new(0, byte.clone(), byte, Representation::Native).expect("bytes make a view")
    }
}

impl View {
    pub(crate) fn new(
        displacement: u64,
        etype: Datatype,
        filetype: Datatype,
        representation: Representation,
    ) -> Result<View> {
        let etype_size = representation.file_type(&etype)?.size();
        let tile = representation.file_type(&filetype)?;
        if !tile.size().is_multiple_of(etype_size) {
            let size = tile.size();
            bail!(Type, "a filetype of {size} bytes cannot be made of etypes of {etype_size}");
        }
        if displacement > i64::MAX as u64 {
            bail!(Arg, "the displacement {displacement} is past the largest file offset");
        }
        if tile.size() > 0 && tile.true_lower_bound() < -(displacement as isize) {
            let first = tile.true_lower_bound();
            bail!(Type, "the filetype has data at displacement {first}, before the file starts");
        }
        let map_of = |tile: &Datatype| Map { displacement, layout: tile.layout().clone() };
        let map = map_of(&tile);
        let first_tile = match !map.layout.is_monotonic() && map.layout.is_monotonic_within_item() {
            true => Some(map_of(&tile.resized(0, tile.true_extent())?)),
            false => None,
        };
        let is_plain = tile.size() > 0 && map.layout.is_dense() && representation.is_native();
        let plain_start = is_plain.then(|| map.offset_of(0));
        Ok(View { etype, filetype, representation, etype_size, map, first_tile, plain_start })
    }

    /// The offset at which the view starts.
    pub fn displacement(&self) -> u64 {
        self.map.displacement
    }

    /// The unit of positions in the view.
    pub fn etype(&self) -> &Datatype {
        &self.etype
    }

    /// The pattern that tiles the file.
    pub fn filetype(&self) -> &Datatype {
        &self.filetype
    }

    /// How values are stored.
    pub fn representation(&self) -> &Representation {
        &self.representation
    }

    /// The position of an etype.
    #[inline]
    pub(crate) fn position_of(&self, etypes: u64) -> Result<usize> {
        match (etypes as usize).checked_mul(self.etype_size) {
            Some(position) if position <= isize::MAX as usize => Ok(position),
            _ => bail!(Arg, "offset {etypes} of the view is past the largest file offset"),
        }
    }

    /// The offset of `len` bytes at `position`, if they are a valid access to one unconverted run.
    #[inline]
    pub(crate) fn plain_offset(&self, position: usize, len: usize) -> Option<u64> {
        // The last tile must have valid offsets too.
        const FAR: u64 = 1 << 60;
        let offset = self.plain_start?.checked_add(position as u64)?;
        let is_whole = self.etype_size == 1 || len.is_multiple_of(self.etype_size);
        (is_whole && offset.max(self.map.layout.size() as u64) < FAR).then_some(offset)
    }

    /// The etypes that start before `position`.
    pub(crate) fn etypes_before(&self, position: usize) -> u64 {
        position.div_ceil(self.etype_size.max(1)) as u64
    }

    pub(crate) fn offset_of(&self, position: usize) -> Result<u64> {
        if self.map.layout.size() == 0 {
            return Ok(self.displacement());
        }
        self.check(position..position + 1)?;
        Ok(self.map.offset_of(position))
    }

    /// The position of the first etype that starts at or after the end of a file of `size` bytes.
    pub(crate) fn end_position(&self, size: u64) -> Result<usize> {
        let (map, layout) = (&self.map, &self.map.layout);
        if layout.size() == 0 {
            return Ok(0);
        }
        if layout.is_monotonic() {
            return self.position_of(self.etypes_before(map.bytes_before(size)));
        }
        // Search run by run, from the first tile that reaches past the end.
        let lacking = i128::from(size) - map.bounds(0..1).end;
        let tiles = if lacking < 0 { 0 } else { lacking / layout.extent().max(1) as i128 + 1 };
        let mut position = (tiles as usize).saturating_mul(layout.size());
        while layout.extent() > 0 || position < layout.size() {
            if self.offset_of(position)? >= size {
                return Ok(position);
            }
            let before = self.region(position..position + layout.size()).bytes_before(size);
            position = self.position_of(self.etypes_before(position + before))?;
        }
        bail!(Type, "the view has no end: its filetype's extent is {}", layout.extent())
    }

    /// Checks that the view can take `len` bytes.
    pub(crate) fn check_len(&self, len: usize) -> Result<()> {
        if len > 0 && self.map.layout.size() == 0 {
            bail!(Type, "the filetype is empty, so the view has no room for {len} bytes");
        }
        if !len.is_multiple_of(self.etype_size) {
            let size = self.etype_size;
            bail!(Type, "{len} bytes are not a whole number of the view's etypes of {size} bytes");
        }
        Ok(())
    }

    /// Checks that the bytes at `positions`, of a checked length, have valid offsets.
    pub(crate) fn check(&self, positions: Range<usize>) -> Result<()> {
        if positions.end > isize::MAX as usize {
            bail!(Arg, "the access would pass the largest file offset");
        }
        let Range { start, end } =
            if positions.is_empty() { 0..0 } else { self.map.bounds(positions) };
        if start < 0 || end > i128::from(i64::MAX) {
            bail!(Arg, "the access would reach offsets {start}..{end}, which no file has");
        }
        Ok(())
    }

    /// The part of the file at checked `positions`.
    pub(crate) fn region(&self, positions: Range<usize>) -> Region<'_> {
        let is_in_first_tile = positions.end <= self.map.layout.size();
        let map = if is_in_first_tile { self.ordered_map() } else { &self.map };
        Region { map, positions }
    }

    /// The map of every ordered region.
    pub(crate) fn ordered_map(&self) -> &Map {
        self.first_tile.as_ref().unwrap_or(&self.map)
    }
}

/// A layout that tiles the file from a displacement on.
#[derive(Clone)]
pub(crate) struct Map {
    pub displacement: u64,
    pub layout: Layout,
}

impl Map {
    pub fn to_bytes(&self) -> Vec<u8> {
        let layout = self.layout.to_bytes();
        [[self.displacement, layout.len() as u64].as_bytes(), &layout].concat()
    }

    /// Reads the bytes of any number of maps.
    pub fn all_from_bytes(mut bytes: &[u8]) -> Result<Vec<Map>> {
        let mut maps = Vec::new();
        while let Ok(([displacement, len], rest)) = <[u64; 2]>::read_from_prefix(bytes) {
            let layout;
            (layout, bytes) = rest.split_at_checked(len as usize).unwrap_or_default();
            maps.push(Map { displacement, layout: Layout::from_bytes(layout)? });
        }
        Ok(maps)
    }

    fn offset_of(&self, position: usize) -> u64 {
        self.displacement.wrapping_add_signed(self.layout.offset_of(position) as i64)
    }

    fn bytes_before(&self, offset: u64) -> usize {
        self.layout.bytes_before(offset.min(i64::MAX as u64) as isize - self.displacement as isize)
    }

    /// The offsets of the whole tiles that hold `positions`.
    fn bounds(&self, positions: Range<usize>) -> Range<i128> {
        let [first, last] = [positions.start, positions.end - 1].map(|position| {
            let tile = (position / self.layout.size()) as i128;
            i128::from(self.displacement) + tile * self.layout.extent() as i128
        });
        let data = self.layout.true_bounds();
        first.min(last) + data.start as i128..first.max(last) + data.end as i128
    }
}

/// The bytes of the file that one rank accesses in one call.
#[derive(Clone)]
pub(crate) struct Region<'a> {
    pub map: &'a Map,
    pub positions: Range<usize>,
}

impl<'a> Region<'a> {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Whether offsets ascend with positions. The standard lets the pieces of a view overlap
    /// in reads, and programs get away with worse; such a region can only be walked run by run.
    pub fn is_ordered(&self) -> bool {
        self.is_empty() || self.map.layout.is_monotonic()
    }

    pub fn part(&self, bytes: Range<usize>) -> Region<'a> {
        let start = self.positions.start;
        Region { map: self.map, positions: start + bytes.start..start + bytes.end }
    }

    /// Offsets that hold all of it: exactly its first and last, if it is ordered.
    pub fn span(&self) -> Range<u64> {
        let Range { start, end } = self.positions;
        if self.is_empty() {
            0..0
        } else if self.is_ordered() {
            self.map.offset_of(start)..self.map.offset_of(end - 1) + 1
        } else {
            let bounds = self.map.bounds(start..end);
            bounds.start as u64..bounds.end as u64
        }
    }

    pub fn footprint(&self) -> Footprint {
        Footprint::new(self.map.displacement as isize, &self.map.layout, self.positions.clone())
    }

    /// An estimate that costs nothing.
    pub fn average_run(&self) -> usize {
        self.map.layout.average_run().min(self.len()).max(1)
    }

    pub fn run_count(&self) -> usize {
        self.len() / self.average_run()
    }

    /// How many of its bytes come before the first one at or past `offset`.
    pub fn bytes_before(&self, offset: u64) -> usize {
        let Range { start, end } = self.positions;
        if self.is_empty() {
            return 0;
        }
        if self.is_ordered() {
            return self.map.bytes_before(offset).clamp(start, end) - start;
        }
        let mut bytes = 0;
        for (run, len) in self.runs() {
            bytes += len.min(offset.saturating_sub(run) as usize);
            if run + len as u64 > offset {
                break;
            }
        }
        bytes
    }

    /// Which of its bytes lie at `offsets`. It must be ordered.
    pub fn bytes_within(&self, offsets: &Range<u64>) -> Range<usize> {
        self.bytes_before(offsets.start)..self.bytes_before(offsets.end)
    }

    /// The offset of one of its bytes.
    pub fn offset_of(&self, byte: usize) -> Option<u64> {
        (byte < self.len()).then(|| self.map.offset_of(self.positions.start + byte))
    }

    /// The offset and length of each run.
    pub fn runs(&self) -> impl Iterator<Item = (u64, usize)> + use<'a> {
        let displacement = self.map.displacement;
        let runs = self.map.layout.runs(self.positions.clone());
        runs.map(move |(offset, len)| (displacement.wrapping_add_signed(offset as i64), len))
    }

    /// Its runs in evenly spaced batches, whose offsets count from the start of the file.
    pub fn batches(&self) -> impl Iterator<Item = Batch> + use<'a> {
        let (displacement, mut left) = (self.map.displacement as isize, self.len());
        let mut cursor = self.map.layout.cursor_at(self.positions.start);
        std::iter::from_fn(move || {
            let batch = (left > 0).then(|| cursor.next_batch(left))?;
            left -= batch.bytes();
            Some(Batch { offset: batch.offset + displacement, ..batch })
        })
    }
}
