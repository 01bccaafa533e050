//! Decodes UTF-8 and UTF-16 files, and encodes edited text in the same way.

use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::Error;

/// How a file stored its text, so that it can be saved the same way.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    charset: &'static encoding_rs::Encoding,
    has_bom: bool,
}

impl Encoding {
    pub(crate) fn decode(bytes: &[u8], path: &Path) -> Result<(String, Self), Error> {
        let (charset, bom_length) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let text = charset
            .decode_without_bom_handling_and_without_replacement(&bytes[bom_length..])
            .ok_or_else(|| Error::Encoding { path: path.to_owned(), encoding: charset.name() })?;
        Ok((text.into_owned(), Self { charset, has_bom: bom_length > 0 }))
    }

    pub(crate) fn encode(self, text: &str) -> Vec<u8> {
        let text = [if self.has_bom { "\u{feff}" } else { "" }, text].concat();
        if self.charset == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if self.charset == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into_bytes()
        }
    }
}
