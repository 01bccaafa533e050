//! Random text for values that nobody may guess.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

/// 256 random bits, as text that is safe in a URL.
pub fn random_string() -> String {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
