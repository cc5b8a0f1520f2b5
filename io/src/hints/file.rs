//! The hints file: a key and its value on each line, as ROMIO reads them.
//!
//! No hint is worth failing a job for, so a line that cannot be used draws a warning.

use std::io::Read;

use encoding_rs::UTF_8;
use transom_comm::settings;

use super::{Hints, Unused};

const LARGEST_FILE: u64 = 1 << 20;

/// Applies the file that the environment names, if any.
pub(super) fn apply(hints: &mut Hints) {
    let Some(path) = settings::IO_HINTS.text().or_else(|| settings::ROMIO_HINTS.text()) else {
        return;
    };
    let warnings = match read(&path) {
        Ok(text) => apply_text(&text, hints),
        Err(error) => vec![format!("it cannot be read: {error}")],
    };
    if transom_comm::host().rank() == 0 {
        warnings.iter().take(10).for_each(|why| eprintln!("transom: hints file {path:?}: {why}"));
    }
}

fn read(path: &str) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(std::io::Error::other("it is larger than 1 MiB"));
    }
    Ok(UTF_8.decode(&bytes).0.into())
}

/// Returns a warning for each line that was meant as a hint and is none.
fn apply_text(text: &str, hints: &mut Hints) -> Vec<String> {
    let text = text.replace("\r\n", "\n");
    let (mut pairs, mut warnings) = (Vec::<(&str, &str)>::new(), Vec::new());
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim();
        let is_separator = |c: char| c.is_whitespace() || c == '=' || c == ':';
        let (key, value) = line.split_once(is_separator).unwrap_or((line, ""));
        let key = unquoted(key);
        let value = unquoted(value.trim_start_matches(is_separator).trim_end_matches([';', ',']));
        let number = index + 1;
        match hints.clone().set(key, value) {
            // As in ROMIO, the first line for a key counts.
            Ok(()) if pairs.iter().any(|(seen, _)| seen.eq_ignore_ascii_case(key)) => {}
            Ok(()) => pairs.push((key, value)),
            Err(Unused::Value(wanted)) => warnings
                .push(format!("line {number} is ignored: {key} takes {wanted}, not {value:?}")),
            Err(Unused::Key) if line.is_empty() || !value.is_empty() => {}
            Err(Unused::Key) => {
                warnings.push(format!("line {number} is ignored: it is not a key and a value"));
            }
        }
    }
    hints.set_all(pairs);
    warnings
}

fn unquoted(text: &str) -> &str {
    text.trim_matches(['"', '\'', '“', '”', '‘', '’'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8]) -> (Hints, Vec<String>) {
        let mut hints = Hints::built_in(2);
        let warnings = apply_text(&UTF_8.decode(bytes).0, &mut hints);
        (hints, warnings)
    }

    #[test]
    fn files_read_as_people_save_them() {
        let clean = parse(b"cb_nodes 3\ncb_buffer_size 1048576\n");
        assert_eq!(
            (clean.0.collective.aggregators[0], clean.0.collective.buffer_size),
            (3, 1 << 20)
        );
        let utf16 = "\u{feff}cb_nodes 3\r\ncb_buffer_size 1M".encode_utf16();
        for variant in [
            "\u{feff}cb_nodes 3\r\n\r\ncb_buffer_size 1048576".as_bytes(),
            b"# tuned\r  CB_NODES\t3 # of 8\rcb_buffer_size = \"1 MiB\"\rcb_nodes 5\r",
            b"cb_nodes: 3\nsomeone_elses_hint 7\ncb_buffer_size=1024k;\n",
            &utf16.flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
        ] {
            assert_eq!(parse(variant), clean);
        }
    }

    #[test]
    fn a_bad_line_is_named_and_the_rest_counts() {
        let (hints, warnings) = parse(b"cb_buffer_size 1,5M\r\ncb_nodes 3\r\nfast\r\n");
        assert_eq!(hints, parse(b"cb_nodes 3").0);
        assert_eq!(
            warnings,
            [
                "line 1 is ignored: cb_buffer_size takes a size such as 65536 or 4M, not \"1,5M\"",
                "line 3 is ignored: it is not a key and a value"
            ]
        );
    }
}
