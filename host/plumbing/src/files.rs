//! Reading users' files, and writing ours so that a crash leaves no half of one.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub use crate::checksum::{StableHash, StableHasher, checksum};

/// That of UTF-8.
pub const BYTE_ORDER_MARK: [u8; 3] = *b"\xef\xbb\xbf";

pub fn read_at_most(path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() <= max_bytes,
        "{} is over the limit of {} MiB",
        path.display(),
        max_bytes >> 20
    );
    Ok(bytes)
}

/// Text as editors save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    // A byte-order mark overrules this, and `decode` removes it.
    let assumed = unmarked_utf16(bytes).unwrap_or(UTF_8);
    let (text, encoding, is_malformed) = assumed.decode(bytes);
    if !is_malformed {
        return Ok(text.into_owned());
    }
    ensure!(
        encoding == UTF_8,
        "it is not valid UTF-16; save the file as UTF-8"
    );
    let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
    let line = valid.split(|&byte| byte == b'\n').count();
    bail!("line {line} is not UTF-8; save the file as UTF-8")
}

/// Recognizes UTF-16 that has no byte-order mark, by the zero byte in its first character. The
/// decoding library looks only for marks.
pub fn unmarked_utf16(opening: &[u8]) -> Option<&'static Encoding> {
    match opening {
        [1..=0xff, 0, ..] => Some(UTF_16LE),
        [0, 1..=0xff, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// The error has the line's number, and not its text. The parser bounds nesting and aliases.
pub fn from_yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}

pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// The folder that an XDG variable names, else the usual one in the home folder.
pub fn user_folder(variable: &str, usual: &str) -> PathBuf {
    let given = std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    given.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(usual))
}

pub fn user_cache_folder() -> PathBuf {
    user_folder("XDG_CACHE_HOME", ".cache")
}

/// A folder in loadcell's cache that no other user can write to, since some of it is run as code.
pub fn cache_folder(name: &str) -> Result<PathBuf> {
    let folder = user_cache_folder().join("loadcell").join(name);
    let made = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .and_then(|()| folder.metadata());
    let metadata =
        made.with_context(|| format!("cannot make {}; set XDG_CACHE_HOME", folder.display()))?;
    let is_private =
        metadata.mode() & 0o022 == 0 && metadata.uid() == nix::unistd::geteuid().as_raw();
    ensure!(
        is_private,
        "other users can write to {}; set XDG_CACHE_HOME",
        folder.display()
    );
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
            text.encode_utf16().flat_map(unit).collect::<Vec<_>>()
        };
        for text in ["a = \"é\"", "\u{feff}a = \"é\""] {
            for bytes in [
                text.into(),
                utf16(text, u16::to_le_bytes),
                utf16(text, u16::to_be_bytes),
            ] {
                assert_eq!(decode_text(&bytes).unwrap(), "a = \"é\"");
            }
        }
        assert_eq!(
            decode_text(b"a\n\xe9").unwrap_err().to_string(),
            "line 2 is not UTF-8; save the file as UTF-8"
        );
    }
}
