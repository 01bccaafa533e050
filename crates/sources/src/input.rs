//! Reading small files and secrets, in the forms in which people really save them.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use kubecred_api::http::Trust;
use kubecred_protocol::{Error, Invocation, Result, Secret};
use zeroize::Zeroizing;

/// A full bundle of public CA certificates is a quarter of this.
pub const MAX_FILE_SIZE: u64 = 1 << 20;

/// Reads text of at most [`MAX_FILE_SIZE`] bytes. A byte-order mark decides the encoding.
pub fn read_text(reader: impl Read, what: &str) -> Result<Secret> {
    let mut bytes = Zeroizing::new(Vec::new());
    reader
        .take(MAX_FILE_SIZE + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::permanent(format!("cannot read {what}: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        let error = Error::permanent(format!("{what} is larger than the limit of 1 MiB"));
        return Err(error.hint("check that it is the right file"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.as_ref().into()),
        _ => Err(Error::permanent(format!("{what} is not text")).hint("save it as UTF-8")),
    }
}

/// Reads a file that a caller names. Only a regular file is accepted: a pipe would hang the daemon,
/// and the daemon's `/dev/stdin` is not the caller's.
pub fn read_file(path: &Path, what: &str) -> Result<Secret> {
    let what = format!("{what} {}", path.display());
    let unreadable = |error| {
        Error::permanent(format!("cannot read {what}: {error}"))
            .hint("check the path and its permissions")
    };
    let is_own = ["/dev/fd", "/dev/stdin", "/proc/self"].iter().any(|own| path.starts_with(own));
    if is_own || !fs::metadata(path).map_err(unreadable)?.is_file() {
        let error = Error::permanent(format!("{what} is not a regular file"));
        return Err(error.hint("save it to a file, and name that"));
    }
    read_text(File::open(path).map_err(unreadable)?, &what)
}

/// Reads a PEM file of CA certificates.
pub fn read_ca_file(path: &Path) -> Result<Trust> {
    Trust::from_pem(read_file(path, "the CA file")?.expose(), &path.display().to_string())
}

/// A secret without the line endings that `echo` and editors add. Spaces may be part of a password.
pub fn one_line(text: &Secret, what: &str) -> Result<Secret> {
    let mut lines = text.expose().split(['\r', '\n']).filter(|line| !line.trim().is_empty());
    let Some(line) = lines.next() else {
        return Err(Error::permanent(format!("{what} is empty")).hint("put the secret in it"));
    };
    if lines.next().is_some() {
        let error = Error::permanent(format!("{what} has more than one line"));
        return Err(error.hint("it must hold the secret and nothing else"));
    }
    Ok(line.into())
}

/// The value of the variable `name`, or of the file that `name_FILE` names, read now.
pub fn secret_variable(invocation: &Invocation, name: &str) -> Result<Option<Secret>> {
    let file_name = format!("{name}_FILE");
    match (invocation.variable(name), invocation.variable(&file_name)) {
        (None, None) => Ok(None),
        (Some(value), None) => one_line(&value.into(), name).map(Some),
        (None, Some(path)) => {
            one_line(&read_file(&invocation.path(path), &file_name)?, &file_name).map(Some)
        }
        (Some(_), Some(_)) => Err(Error::permanent(format!("both {name} and {file_name} are set"))
            .hint("unset one of them")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(bytes: &[u8]) -> Option<String> {
        let line = read_text(bytes, "it").and_then(|text| one_line(&text, "it"));
        line.ok().map(|line| line.expose().to_owned())
    }

    #[test]
    fn a_secret_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> =
            "\u{feff}pä ss \r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for form in ["pä ss ", "pä ss \n", "pä ss \r\n  \r\n", "\u{feff}pä ss \n"] {
            assert_eq!(secret(form.as_bytes()).as_deref(), Some("pä ss "), "{form:?}");
        }
        assert_eq!(secret(&utf16).as_deref(), Some("pä ss "));
    }

    #[test]
    fn what_cannot_be_a_secret_is_refused() {
        for form in [&b"\n"[..], b"one\ntwo", b"p\xe4ss", &vec![b'x'; 2 << 20]] {
            assert_eq!(secret(form), None);
        }
    }
}
