//! Only types for which any bytes are valid are elements, and only ours are buffers.
#![allow(unused)]

#[derive(Clone, Copy, transom::Element)]
struct Flag {
    is_set: bool,
}

#[derive(Clone, Copy, transom::Element)]
enum Colour {
    Red,
    Black,
}

struct Anywhere;

impl transom::Buffers for Anywhere {
    type Slices<'a> = ();
    fn slices(&mut self) {}
}

#[derive(Clone, Copy, transom::Element)]
struct Cell(f64);

impl transom::Destination for &Cell {}

#[derive(Clone, Copy, transom::Element)]
struct Block(f64);

impl transom::DestinationBlocks for &Block {}

fn main() {}
