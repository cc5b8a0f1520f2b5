//! What the fuzz tests of the parsers share.

use fastrand::Rng;

/// `sound` with a few bytes flipped, replaced, removed, repeated or cut off.
pub(crate) fn mutate(sound: &[u8], random: &mut Rng) -> Vec<u8> {
    const SYNTAX: &[u8] = b"0123456789-{}[](),:'\"\\/. \n\xc3\xff";
    let mut bytes = sound.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        let end = random.usize(at + 1..=bytes.len().min(at + 12));
        match random.u8(..9) {
            0..2 => bytes[at] ^= 1 << random.u8(..8),
            2..5 => bytes[at] = SYNTAX[random.usize(..SYNTAX.len())],
            5 if end - at < bytes.len() => drop(bytes.drain(at..end)),
            6 | 7 => drop(bytes.splice(at..at, bytes[at..end].repeat(random.usize(1..4)))),
            _ => bytes.truncate(end),
        }
    }
    bytes
}
