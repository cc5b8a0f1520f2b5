//! PMI's `PMI_process_mapping`: the host of each rank, as in `(vector,(0,2,4),[2,3]x2)`.
//!
//! A number is the host of one rank. A triple gives a first host, a number of hosts and the ranks
//! on each. `[...]xN` is its items N times. The whole list repeats as often as needed.

use std::iter::repeat_n;

use crate::Layout;

/// The hosts of `size` ranks, unless the text is no mapping.
pub(super) fn layout_in(mapping: &str, size: usize) -> Option<Layout> {
    let text: String = mapping.split_whitespace().collect();
    let mut rest = text.strip_prefix("(vector,")?.strip_suffix(')')?;
    let hosts = items(&mut rest, size).filter(|hosts| rest.is_empty() && !hosts.is_empty())?;
    Some(hosts.into_iter().cycle().take(size).collect())
}

/// Takes a list with commas from the front of `rest`, and gives at most `size` hosts.
fn items(rest: &mut &str, size: usize) -> Option<Vec<usize>> {
    let mut hosts = Vec::new();
    loop {
        let room = size - hosts.len();
        if skip(rest, "[").is_some() {
            let group = items(rest, size)?;
            let len = group.len().saturating_mul(number_after(rest, "]x")?);
            hosts.extend(group.into_iter().cycle().take(len.min(room)));
        } else if let Some(first) = number_after(rest, "(") {
            let (count, each) = (number_after(rest, ",")?, number_after(rest, ",")?);
            skip(rest, ")")?;
            hosts.extend((first..first + count).flat_map(|host| repeat_n(host, each)).take(room));
        } else {
            hosts.extend(repeat_n(number_after(rest, "")?, room.min(1)));
        }
        if skip(rest, ",").is_none() {
            return Some(hosts);
        }
    }
}

fn skip(rest: &mut &str, mark: &str) -> Option<()> {
    rest.strip_prefix(mark).map(|after| *rest = after)
}

fn number_after(rest: &mut &str, mark: &str) -> Option<usize> {
    let text = rest.strip_prefix(mark)?;
    let end = text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len());
    let number: u32 = text[..end].parse().ok()?;
    *rest = &text[end..];
    Some(number as usize)
}

#[cfg(test)]
mod tests {
    use super::layout_in;

    #[test]
    fn mappings_of_slurm_and_hydra_give_hosts() {
        for (mapping, hosts) in [
            ("(vector,(0,2,2),(2,1,1))", [0, 0, 1, 1, 2]),
            ("(vector,(0,3,1))", [0, 1, 2, 0, 1]),
            ("(vector,0)", [0; 5]),
            ("(vector, (0,1,2), 1)", [0, 0, 1, 0, 0]),
            ("(vector,[(0,2,1)]x2,7)", [0, 1, 0, 1, 7]),
            ("(vector,[3,[4]x2]x4000000000)", [3, 4, 4, 3, 4]),
        ] {
            assert_eq!(layout_in(mapping, 5).unwrap(), hosts.into_iter().collect(), "{mapping}");
        }
        for bad in ["", ",", "(0,0,1)", "(0,1)", "(0,x,1)", "[0]", "0,", "0)"] {
            assert_eq!(layout_in(&format!("(vector,{bad})"), 2), None, "{bad}");
        }
    }
}
