//! Targets. A target's key is encrypted in a column of its own, so that no reply can hold it by mistake.

use anyhow::{Context, Result};

use super::database::{Change, Store};
use super::rows;
use crate::records::{Caller, Target};
use crate::refusal::Refusal;

impl Store {
    /// The targets that the caller may use, without their keys.
    pub fn targets_of(&self, caller: &Caller) -> Result<Vec<Target>> {
        let mut targets = self.all::<Target>()?;
        targets.retain(|target| caller.may_use(target.id));
        Ok(targets)
    }

    /// Fills in the target's key, from its variable or from the database.
    pub fn with_key(&self, target: Target) -> Result<Target> {
        let key = match &target.key_variable {
            Some(name) => Some(key_in_variable(name)?),
            None => self.stored_key(target.id).context("the target's key cannot be decrypted, so an admin must put the right --key-file back, or set the key again")?,
        };
        Ok(Target { key, ..target })
    }

    fn stored_key(&self, id: i64) -> Result<Option<String>> {
        let sql = "SELECT key, sealed_key FROM targets WHERE id = ?";
        let (plain, sealed): (Option<String>, Option<Vec<u8>>) =
            self.connection()
                .query_row(sql, [id], |row| Ok((row.get(0)?, row.get(1)?)))?;
        match sealed {
            Some(sealed) => self.vault.unseal(&sealed).map(Some),
            None => Ok(plain),
        }
    }

    /// Replaces the target `id`, or adds a new one if there is no `id`. With `keeps_key`, the stored key
    /// stays in place of the target's.
    pub fn put_target(
        &self,
        id: Option<i64>,
        mut target: Target,
        keeps_key: bool,
    ) -> Result<Target, Refusal> {
        let sealed = target.key.as_ref().map(|key| self.vault.seal(key));
        let sealed = sealed
            .transpose()
            .map_err(|error| Refusal::of_field("key", error))?;
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        target.id = match id {
            Some(id) => rows::get::<Target>(&transaction, id)?.id,
            None => rows::next_id::<Target>(&transaction)?,
        };
        if !keeps_key {
            target.has_key = sealed.is_some() || target.key_variable.is_some();
        }
        rows::put(&transaction, target.id, &target)?;
        if !keeps_key {
            let sql = "UPDATE targets SET key = NULL, sealed_key = ? WHERE id = ?";
            transaction.execute(sql, (sealed, target.id))?;
        }
        transaction.commit()?;
        self.announce(Change::Access);
        Ok(target)
    }

    /// Encrypts the keys that the first release stored in plain text, and leaves no trace of those.
    pub fn seal_plain_keys(&self) -> Result<()> {
        let mut connection = self.connection();
        let plain: Vec<(i64, String)> = connection
            .prepare("SELECT id, key FROM targets WHERE key NOT NULL")?
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<Result<_, _>>()?;
        if plain.is_empty() {
            return Ok(());
        }
        let transaction = connection.transaction()?;
        for (id, key) in plain {
            let sql = "UPDATE targets SET key = NULL, sealed_key = ? WHERE id = ?";
            transaction.execute(sql, (self.vault.seal(&key)?, id))?;
        }
        transaction.commit()?;
        Ok(connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

pub fn key_in_variable(name: &str) -> Result<String> {
    let key = std::env::var(name).unwrap_or_default();
    anyhow::ensure!(
        !key.trim().is_empty(),
        "the service has no variable `{name}` for the target's key; an admin must set it, and start the service again"
    );
    Ok(key.trim().into())
}
