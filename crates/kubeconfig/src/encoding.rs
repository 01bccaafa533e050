//! Decodes UTF-8 and UTF-16 files.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::Error;

/// A byte-order mark decides the encoding, and is not part of the text.
pub(crate) fn decode(bytes: &[u8], path: &Path) -> Result<String, Error> {
    let (charset, bom_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = charset
        .decode_without_bom_handling_and_without_replacement(&bytes[bom_length..])
        .ok_or_else(|| Error::Encoding { path: path.to_owned(), encoding: charset.name() })?;
    Ok(text.into_owned())
}
