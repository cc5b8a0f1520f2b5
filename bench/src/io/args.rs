//! The options of `transom bench io`, and the job that they come to.

use std::path::PathBuf;

use clap::Parser;
use transom_comm::Info;

use super::pattern::{Array, WORD, product_text};
use crate::Result;
use crate::measure::size_text;
use crate::workload::{MOST_RANKS, Workload, check_memory, parse_size};

const MOST_AXES: usize = 16;

/// Compare independent and collective file access
#[derive(Parser)]
#[command(after_help = "The ranks together need twice as much memory as the data has. \
                        To measure across hosts, run it under mpiexec.")]
pub struct Args {
    #[command(flatten)]
    pub(super) load: Workload,
    /// The sizes of interleaved pieces
    #[arg(long, default_value = "8,1K,64K,4M", value_delimiter = ',', value_parser = parse_piece)]
    pub(super) pieces: Vec<usize>,
    /// Measure this array instead, whose last axis varies fastest
    #[arg(long, value_name = "X,Y,..", value_parser = parse_lens, conflicts_with_all = ["size", "pieces"])]
    shape: Option<Lens>,
    /// The bytes of one of its elements
    #[arg(long, value_name = "BYTES", default_value = "8", value_parser = parse_size, requires = "shape")]
    element: usize,
    /// The ranks along each of its axes [default: as even as can be]
    #[arg(long, value_name = "X,Y,..", value_parser = parse_lens, requires = "shape")]
    grid: Option<Lens>,
    /// The cells around each block in memory: one width, or one for each axis
    #[arg(long, value_name = "WIDTH", value_parser = parse_lens, requires = "shape")]
    halo: Option<Lens>,
    /// How often each row and its floor are measured
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) rounds: u16,
    /// Only the rows whose names have all these words, such as "collective write"
    #[arg(long, value_name = "WORDS")]
    pub(super) only: Option<String>,
    /// A hint for every file
    #[arg(long = "hint", value_name = "KEY=VALUE", value_parser = parse_hint)]
    hints: Vec<(String, String)>,
    /// Only the rows that go through the page cache on the default back end
    #[arg(long)]
    pub(super) quick: bool,
    /// Search for the best hints, and write them to a file for TRANSOM_IO_HINTS
    #[arg(long, value_name = "FILE", conflicts_with_all = ["only", "quick", "pieces"])]
    pub(super) tune: Option<PathBuf>,
}

impl Args {
    /// The few rows that plain `transom bench` shows.
    pub fn short() -> Args {
        Args::parse_from(["io", "--quick", "--size=128M", "--pieces=8,1K", "--rounds=3"])
    }
}

#[derive(Clone)]
struct Lens(Vec<usize>);

fn parse_lens(text: &str) -> std::result::Result<Lens, String> {
    let words = text.split([',', 'x', 'X', '×', '*']).flat_map(str::split_whitespace);
    let lens = words.map(|len| len.parse().ok()).collect::<Option<Vec<usize>>>();
    let lens = lens.filter(|lens| (1..=MOST_AXES).contains(&lens.len())).map(Lens);
    lens.ok_or(format!("it must be 1 to {MOST_AXES} whole numbers, such as 64,64,32"))
}

fn parse_piece(text: &str) -> std::result::Result<usize, &'static str> {
    Some(parse_size(text)?)
        .filter(|size| size.is_multiple_of(WORD))
        .ok_or("it must be a multiple of 8")
}

fn parse_hint(text: &str) -> std::result::Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("it has no =")?;
    let value = Vec::from_iter(value.split_whitespace()).join(" ");
    transom_io::check_hint(key, &value).map(|()| (key.trim().to_ascii_lowercase(), value))
}

/// The options once they are known to fit each other and the job.
pub struct Plan<'a> {
    pub args: &'a Args,
    pub ranks: usize,
    pub hosts: usize,
    pub bytes: usize,
    pub array: Option<Array>,
}

impl Plan<'_> {
    /// `job` is the ranks and the hosts that `mpiexec` has started, if it has.
    pub fn new(args: &Args, job: Option<(usize, usize)>) -> Result<Plan<'_>> {
        let in_grid =
            args.grid.as_ref().map(|grid| grid.0.iter().fold(1, |all, &it| it.saturating_mul(all)));
        let (given, launched) = (args.load.given_ranks.map(usize::from), job.map(|job| job.0));
        let ranks = launched.or(given).or(in_grid).unwrap_or(args.load.ranks().into());
        if let Some(given) = given.filter(|&given| given != ranks) {
            return Err(format!("-n is {given}, but mpiexec has started {ranks} rank(s)").into());
        }
        match in_grid {
            Some(count) if count != ranks => {
                return Err(format!("--grid has {count} rank(s), but the job has {ranks}").into());
            }
            Some(count) if job.is_none() && !(1..=MOST_RANKS.into()).contains(&count) => {
                return Err(format!("--grid must have 1 to {MOST_RANKS} ranks").into());
            }
            _ => {}
        }
        let array = args.shape.as_ref().map(|shape| array_of(args, &shape.0, ranks)).transpose()?;
        let bytes = array.as_ref().map_or(args.load.size, Array::bytes);
        // The first block is the largest.
        let held = array.as_ref().map(|it| it.block(0).bytes_in_memory().saturating_mul(ranks));
        let hosts = job.map_or(1, |job| job.1);
        check_memory(held.unwrap_or(bytes) / hosts)
            .map_err(|why| format!("the data is too large: {why}"))?;
        Ok(Plan { args, ranks, hosts, bytes, array })
    }

    pub fn hints(&self) -> Info {
        self.args.hints.iter().cloned().collect()
    }

    pub fn title(&self) -> String {
        let ranks = self.array.as_ref().map_or(self.ranks.to_string(), |it| product_text(&it.grid));
        let hosts = if self.hosts > 1 { format!(", {} hosts", self.hosts) } else { String::new() };
        format!("Files of {} on {ranks} ranks{hosts}", size_text(self.bytes))
    }
}

fn array_of(args: &Args, shape: &[usize], ranks: usize) -> Result<Array> {
    let axes = shape.len();
    let grid = match &args.grid {
        Some(grid) => grid.0.clone(),
        None => {
            let (mut cuts, mut order) = (vec![0; axes], Vec::from_iter(0..axes));
            transom_comm::topology::balance_dims(ranks, &mut cuts)?;
            // The longest axis gets the most.
            order.sort_by_key(|&axis| std::cmp::Reverse(shape[axis]));
            let mut grid = vec![0; axes];
            order.into_iter().zip(cuts).for_each(|(axis, cuts)| grid[axis] = cuts);
            grid
        }
    };
    let halo = match args.halo.as_ref().map_or(&[0][..], |halo| &halo.0) {
        &[width] => vec![width; axes],
        widths => widths.to_vec(),
    };
    for (option, len) in [("--grid", grid.len()), ("--halo", halo.len())] {
        if len != axes {
            return Err(format!("--shape has {axes} axes, but {option} has {len}").into());
        }
    }
    if shape.iter().zip(&grid).any(|(len, cuts)| len < cuts) {
        let (shape, grid) = (product_text(shape), product_text(&grid));
        return Err(format!("{shape} cells leave some of {grid} ranks with none").into());
    }
    Ok(Array { shape: shape.into(), element_bytes: args.element, grid, halo })
}
