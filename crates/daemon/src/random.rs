//! Random bytes for keys and salts.

/// Reads the system's generator directly. aws-lc would first gather entropy for 20 ms, which the
/// call that starts the daemon would wait for.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random source");
    bytes
}
