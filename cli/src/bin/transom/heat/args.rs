//! The command line of `transom heat`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, value_parser};
use transom::array::Synchronization;

pub const BUILT_IN_SIZE: [usize; 3] = [128; 3];
const BUILT_IN_STEPS: u64 = 200;
const DEFAULT_MTBF: u64 = 600;
const BUILT_IN_OUTPUT: &str = "heat.npy";

#[derive(clap::Args)]
#[command(group(ArgGroup::new("start").requires_all(["steps", "output"])))]
#[command(group(ArgGroup::new("saving").multiple(true)))]
#[command(after_help = "Without --input or --size it runs a built-in case: \
    128×128×128 cells for 200 steps on 2 to 8 ranks, written to heat.npy.")]
pub struct Args {
    /// Start this many ranks; leave it out under mpiexec
    #[arg(short = 'n', long, value_parser = value_parser!(u16).range(1..))]
    pub ranks: Option<u16>,
    /// Start from this 3-D array of integers or floats
    #[arg(long, value_name = "FILE.npy", group = "start")]
    pub input: Option<PathBuf>,
    /// Start from a fixed pattern of this shape
    #[arg(long, value_name = "X,Y,Z", group = "start", value_parser = parse_size)]
    pub size: Option<[usize; 3]>,
    /// The steps to take in all, those before a checkpoint included
    #[arg(long, value_name = "K")]
    steps: Option<u64>,
    /// Where to write the result, as float64
    #[arg(long, value_name = "FILE.npy")]
    output: Option<PathBuf>,
    /// How ranks keep in step while they exchange halos
    #[arg(long, default_value = "notify")]
    pub sync: Mode,
    /// Resume from this folder, and save to it on SIGTERM and as --every says
    #[arg(long, value_name = "DIR", group = "saving")]
    pub checkpoint: Option<PathBuf>,
    /// Save a checkpoint after every K steps
    #[arg(long, value_name = "K", requires = "saving", value_parser = value_parser!(u64).range(1..))]
    pub every: Option<u64>,
    /// Save as often as is best for this mean time between failures [default with --survive: 600]
    #[arg(long, value_name = "SECONDS", requires = "saving", conflicts_with = "every", value_parser = value_parser!(u64).range(1..))]
    mtbf: Option<u64>,
    /// Go on from memory, with the ranks that are left, when some die
    #[arg(long, group = "saving")]
    pub survive: bool,
    /// Draw the result's middle slice along the last axis
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Mode {
    /// No epoch: one message for each neighbour
    Notify,
    /// Fences, in which all ranks take part
    Fence,
    /// Post, start, complete and wait, among neighbours
    Pscw,
    /// Shared locks between barriers
    Lock,
}

impl Args {
    pub fn ranks(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        match self.ranks {
            Some(ranks) => ranks.into(),
            None if self.input.is_none() && self.size.is_none() => cores.clamp(2, 8),
            None => 1,
        }
    }

    pub fn steps(&self) -> u64 {
        self.steps.unwrap_or(BUILT_IN_STEPS)
    }

    /// With `--survive` alone, it is a folder beside the output that goes when the run has ended.
    pub fn folder(&self) -> Option<PathBuf> {
        let own = || self.survive.then(|| self.output().with_added_extension("checkpoints"));
        self.checkpoint.clone().or_else(own)
    }

    pub fn between_failures(&self) -> Option<Duration> {
        let default = (self.survive && self.every.is_none()).then_some(DEFAULT_MTBF);
        self.mtbf.or(default).map(Duration::from_secs)
    }

    pub fn output(&self) -> &Path {
        self.output.as_deref().unwrap_or(BUILT_IN_OUTPUT.as_ref())
    }
}

impl From<Mode> for Synchronization {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Notify => Synchronization::Notify,
            Mode::Fence => Synchronization::Fence,
            Mode::Pscw => Synchronization::Pscw,
            Mode::Lock => Synchronization::Lock,
        }
    }
}

fn parse_size(text: &str) -> Result<[usize; 3], &'static str> {
    let lens =
        text.split([',', 'x', '×']).map(|len| len.trim().parse().ok().filter(|&len| len > 0));
    (lens.collect::<Option<Vec<usize>>>())
        .and_then(|lens| lens.try_into().ok())
        .ok_or("it must be three lengths of at least 1, such as 64,64,32")
}
