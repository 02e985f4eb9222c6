//! Encrypts the secrets that the database holds, under a key from a file outside the data folder.
//! So a copy of that folder gives no target's key away.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use sha2::{Digest, Sha256};

use crate::folder::create_private_folder;
use loadcell_core::text::hex;
use loadcell_plugin::Log;
use loadcell_plumbing::files::read_at_most;

const MIN_KEY_BYTES: usize = 32;
const MAX_KEY_FILE_BYTES: usize = 1 << 20;

/// The file is read at each use, so one that is put back takes effect at once.
pub struct Vault {
    pub key_file: PathBuf,
    pub data_folder: PathBuf,
    pub log: Log,
}

impl Vault {
    /// Gives a random nonce and the encrypted text. The first secret makes the key's file.
    pub fn seal(&self, secret: &str) -> Result<Vec<u8>> {
        self.check_place()?;
        if !self.key_file.exists() {
            self.create_key_file()?;
        }
        let nonce: [u8; NONCE_LEN] = rand::random();
        let mut sealed = secret.as_bytes().to_vec();
        self.key()?
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::empty(),
                &mut sealed,
            )
            .map_err(|_| anyhow!("the secret is too long to encrypt"))?;
        Ok([&nonce[..], &sealed].concat())
    }

    pub fn unseal(&self, sealed: &[u8]) -> Result<String> {
        let (nonce, encrypted) = sealed.split_first_chunk().context("it is damaged")?;
        let mut buffer = encrypted.to_vec();
        let secret = self
            .key()?
            .open_in_place(
                Nonce::assume_unique_for_key(*nonce),
                Aad::empty(),
                &mut buffer,
            )
            .map_err(|_| anyhow!("it was stored under another --key-file"))?;
        Ok(String::from_utf8(secret.into())?)
    }

    /// A key inside the data folder would travel with every copy of it.
    pub fn check_place(&self) -> Result<()> {
        let path = std::path::absolute(&self.key_file)?;
        let nearest = path.ancestors().find_map(|part| part.canonicalize().ok());
        ensure!(
            nearest.is_none_or(|nearest| !nearest.starts_with(&self.data_folder)),
            "the service's --key-file lies in its data folder; give one outside it"
        );
        Ok(())
    }

    fn key(&self) -> Result<LessSafeKey> {
        // The cause is left out, since it has a path that teams need not know.
        let content = read_at_most(&self.key_file, MAX_KEY_FILE_BYTES)
            .map_err(|_| anyhow!("the service cannot read its --key-file"))?;
        let content = content.trim_ascii();
        ensure!(
            content.len() >= MIN_KEY_BYTES,
            "the service's --key-file needs {MIN_KEY_BYTES} or more random characters"
        );
        let key = UnboundKey::new(&CHACHA20_POLY1305, &Sha256::digest(content));
        Ok(LessSafeKey::new(
            key.map_err(|_| anyhow!("the key has the wrong length"))?,
        ))
    }

    fn create_key_file(&self) -> Result<()> {
        let path = &self.key_file;
        let create = || {
            create_private_folder(path.parent().unwrap_or(Path::new("")))?;
            let mut options = File::options();
            let mut file = options
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)?;
            writeln!(file, "{}", hex(&rand::random::<[u8; MIN_KEY_BYTES]>()))?;
            file.sync_all()
        };
        create().with_context(|| {
            format!(
                "cannot make {}; give the service another --key-file",
                path.display()
            )
        })?;
        (self.log)(&format!(
            "Secrets are encrypted under the new key in {}. Keep a copy of it, apart from the backups.",
            path.display()
        ));
        Ok(())
    }
}

#[cfg(test)]
pub mod tests {
    use std::sync::Arc;

    use super::*;

    pub fn vault_in(folder: &Path, key_file: &str) -> Vault {
        Vault {
            key_file: folder.join(key_file),
            data_folder: folder.join("data"),
            log: Arc::new(|_| {}),
        }
    }

    #[test]
    fn a_secret_opens_only_whole_and_under_its_own_key() {
        let folder = tempfile::tempdir().unwrap();
        let vault = vault_in(folder.path(), "keys/one");
        let sealed = vault.seal("sk-secret").unwrap();
        assert_eq!(vault.unseal(&sealed).unwrap(), "sk-secret");
        assert_ne!(sealed, vault.seal("sk-secret").unwrap());
        assert!(vault.unseal(&sealed[..sealed.len() - 1]).is_err());
        assert!(vault.unseal(&[]).is_err());

        let other = vault_in(folder.path(), "keys/other");
        other.seal("").unwrap();
        let refusal = other.unseal(&sealed).unwrap_err().to_string();
        assert!(refusal.contains("another --key-file"));
    }
}
