//! The options that the suites for files and for checkpoints share.

use std::path::PathBuf;

use indicatif::BinaryBytes;

/// The size and the number of ranks for which targets are set.
pub const TARGET_BYTES: usize = 512 << 20;
pub const TARGET_RANKS: u16 = 2;
pub const MOST_RANKS: u16 = 1024;
const SMALLEST_FILE: usize = 8 << 20;

#[derive(clap::Args)]
pub struct Workload {
    /// Where to put the files; none is left behind
    #[arg(default_value = ".")]
    pub directory: PathBuf,
    /// How many ranks [default: 2]
    #[arg(short = 'n', long = "ranks", value_name = "RANKS", value_parser = clap::value_parser!(u16).range(1..=i64::from(MOST_RANKS)))]
    pub given_ranks: Option<u16>,
    /// The size of the data
    #[arg(long, default_value = "512M", value_parser = parse_file_size)]
    pub size: usize,
}

impl Workload {
    pub fn ranks(&self) -> u16 {
        self.given_ranks.unwrap_or(TARGET_RANKS)
    }
}

pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    transom_io::parse_size(text.trim()).ok_or("it must be a size such as 4096, 64K or 2G")
}

fn parse_file_size(text: &str) -> Result<usize, &'static str> {
    Some(parse_size(text)?).filter(|&size| size >= SMALLEST_FILE).ok_or("it must be at least 8M")
}

/// Refuses data that would not fit this host twice.
pub fn check_memory(bytes: usize) -> Result<(), String> {
    let memory = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |system| system.ram_total());
    if bytes as u64 > memory / 2 {
        return Err(format!("this machine has only {} of memory", BinaryBytes(memory)));
    }
    Ok(())
}
