//! Between files and text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::Error;

/// The largest file that is read. A thousand clusters with their certificates take about 2 MiB.
pub const MAX_FILE_BYTES: usize = 32 << 20;

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(Error::io("read", path))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::TooLarge { path: path.to_owned() });
    }
    Ok(bytes)
}

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match read(path) {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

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
