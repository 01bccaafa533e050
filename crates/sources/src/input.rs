//! Reading small files and secrets, accepting byte-order marks and trailing newlines.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use kubecred_api::http::Trust;
use kubecred_protocol::{Error, Invocation, Result, Secret};
use zeroize::Zeroizing;

/// A full bundle of public CA certificates is a quarter of this.
pub const MAX_FILE_SIZE: u64 = 1 << 20;

/// Paths that mean something else in each process.
const PER_PROCESS_PATHS: [&str; 7] = [
    "/dev/fd",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/tty",
    "/proc/self",
    "/proc/thread-self",
];
const MAX_LINKS: usize = 8;

/// Whether [`secret_variable`] could read a file for this invocation.
pub fn has_file_variable(invocation: &Invocation) -> bool {
    invocation.variables.keys().any(|name| name.starts_with("KUBECRED_") && name.ends_with("_FILE"))
}

/// Refuses a path that the daemon cannot read for a caller: a pipe or device, which could block or
/// be read only once, and a path such as `/dev/stdin`, which would be the daemon's own. A missing
/// file passes, and so does `/dev/null`.
pub fn check_file(path: &Path, what: &str) -> Result<()> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let mut names = std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS);
    let is_special =
        || path != Path::new("/dev/null") && fs::metadata(path).is_ok_and(|file| !file.is_file());
    if names.any(|name| PER_PROCESS_PATHS.iter().any(|it| name.starts_with(it))) || is_special() {
        let error = Error::permanent(format!("{what} {} is not a regular file", path.display()));
        return Err(error.hint("save it to a file, and name that"));
    }
    Ok(())
}

/// Reads text of at most [`MAX_FILE_SIZE`] bytes. A byte-order mark decides the encoding.
pub fn read_text(reader: impl Read, what: &str) -> Result<Secret> {
    match encoding_rs::UTF_8.decode(&read_bytes(reader, what)?) {
        (text, _, false) => Ok(text.as_ref().into()),
        (text, _, true) => {
            let line = line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
            let error = Error::permanent(format!("{what} is not text at line {line}"));
            Err(error.hint("save it as UTF-8"))
        }
    }
}

/// The number of the line that holds the byte at `offset`, counted from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// Like [`read_text`], but the comments around PEM blocks may be any bytes.
pub fn read_pem(reader: impl Read, what: &str) -> Result<Secret> {
    Ok(encoding_rs::UTF_8.decode(&read_bytes(reader, what)?).0.as_ref().into())
}

fn read_bytes(reader: impl Read, what: &str) -> Result<Zeroizing<Vec<u8>>> {
    let mut bytes = Zeroizing::new(Vec::new());
    reader
        .take(MAX_FILE_SIZE + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::permanent(format!("cannot read {what}: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        let error = Error::permanent(format!("{what} is larger than the limit of 1 MiB"));
        return Err(error.hint("check that it is the right file"));
    }
    Ok(bytes)
}

/// Reads a file that a caller names, if [`check_file`] accepts it.
pub fn read_file(path: &Path, what: &str) -> Result<Secret> {
    read_text(open(path, what)?, &format!("{what} {}", path.display()))
}

/// Reads a PEM file of CA certificates.
pub fn read_ca_file(path: &Path) -> Result<Trust> {
    let name = path.display().to_string();
    let pem = read_pem(open(path, "the CA file")?, &format!("the CA file {name}"))?;
    Trust::from_pem(pem.expose(), &name)
}

fn open(path: &Path, what: &str) -> Result<File> {
    check_file(path, what)?;
    File::open(path).map_err(|error| {
        Error::permanent(format!("cannot read {what} {}: {error}", path.display()))
            .hint("check the path and its permissions")
    })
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
