//! Secrets, and how two processes agree on one over a line that others can read (X25519, RFC 7748).

use std::io;

use ring::digest::{SHA256, digest};
use x25519_dalek::{X25519_BASEPOINT_BYTES, x25519};

/// What a caller must know.
pub type Secret = [u8; 16];
/// The half of a [`KeyPair`] that anybody may see.
pub type PublicKey = [u8; 32];

/// Bytes that nobody can guess.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn hash(bytes: &[u8]) -> [u8; 32] {
    digest(&SHA256, bytes).as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

/// What marks a job's frames on a network without encryption. It tells nothing of the secret.
pub(crate) fn token_of(secret: &Secret) -> u64 {
    let digest = hash(&[&b"token"[..], secret].concat());
    u64::from_le_bytes(*digest.first_chunk().expect("SHA-256 gives 32 bytes"))
}

/// A private key with its public one.
#[derive(Clone, Copy)]
pub struct KeyPair {
    private: [u8; 32],
    /// What the other side needs.
    pub public: PublicKey,
}

impl KeyPair {
    /// Draws one.
    pub fn new() -> io::Result<KeyPair> {
        random().map(|private| KeyPair { private, public: x25519(private, X25519_BASEPOINT_BYTES) })
    }

    /// Up to 32 bytes that only the owner of `theirs` can work out too.
    pub(crate) fn agree<const N: usize>(&self, theirs: PublicKey) -> Option<[u8; N]> {
        // Zeroes come of a key that is missing or degenerate, and anybody could know them.
        let shared = Some(x25519(self.private, theirs)).filter(|&it| it != [0; 32])?;
        hash(&shared).first_chunk().copied()
    }
}
