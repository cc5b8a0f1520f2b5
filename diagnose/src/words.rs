//! Small pieces of wording that reports share.

use std::fmt;

/// A list is cut short after this many entries.
const MOST_LISTED: usize = 8;

/// Ranks as people write them: "rank 3", "ranks 0-5, 8".
pub(crate) struct Ranks<'a>(pub &'a [u32]);

impl fmt::Display for Ranks<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.chunk_by(|a, b| a + 1 == *b).flat_map(|run| match run {
            [first, _, .., last] => vec![format!("{first}-{last}")],
            short => short.iter().map(u32::to_string).collect(),
        });
        write!(
            formatter,
            "{} {}",
            if self.0.len() == 1 { "rank" } else { "ranks" },
            listed(runs, ", ")
        )
    }
}

/// Joins the first few entries, and marks where more were left out.
pub(crate) fn listed(entries: impl Iterator<Item = String>, separator: &str) -> String {
    let mut entries: Vec<String> = entries.take(MOST_LISTED + 1).collect();
    if let Some(extra) = entries.get_mut(MOST_LISTED) {
        *extra = "...".into();
    }
    entries.join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_joined_into_ranges_and_cut_short() {
        assert_eq!(Ranks(&[3]).to_string(), "rank 3");
        assert_eq!(Ranks(&[0, 1, 2, 5, 6, 0]).to_string(), "ranks 0-2, 5, 6, 0");
        let even: Vec<u32> = (0..50).map(|half| 2 * half).collect();
        assert_eq!(Ranks(&even).to_string(), "ranks 0, 2, 4, 6, 8, 10, 12, 14, ...");
    }
}
