//! Tokens. Only their hashes are stored.

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::database::Store;
use super::rows;
use crate::records::{ADMIN, Caller, Token, now};
use loadcell_core::text::hex;

/// Tokens are random, so a fast hash is as good as a slow one.
fn hash(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}

impl Store {
    /// Gives the token's record and its secret. The secret cannot be had again.
    pub fn issue_token(&self, team: &str, label: &str) -> Result<(Token, String)> {
        let connection = self.connection();
        let secret = format!("lc_{}", hex(&rand::random::<[u8; 24]>()));
        let token = Token {
            id: rows::next_id::<Token>(&connection)?,
            team: team.into(),
            label: label.into(),
            created_at: now(),
        };
        let row = (token.id, serde_json::to_string(&token)?, hash(&secret));
        connection.execute("INSERT INTO tokens (id, body, hash) VALUES (?, ?, ?)", row)?;
        Ok((token, secret))
    }

    /// Whose token this is, if it is valid.
    pub fn caller(&self, secret: &str) -> Result<Option<Caller>> {
        let token = rows::select(&self.connection(), "WHERE hash = ?", [hash(secret)])?.pop();
        let Some(Token { id, team, .. }) = token else {
            return Ok(None);
        };
        Ok(Some(Caller {
            token_id: id,
            ..self.caller_of_team(&team)?
        }))
    }

    /// The rights that any token of the team has.
    pub fn caller_of_team(&self, team: &str) -> Result<Caller> {
        let connection = self.connection();
        let mut shared_targets = connection.prepare_cached(
            "SELECT targets.id FROM targets, json_each(body, '$.teams') WHERE value = ?",
        )?;
        let target_ids = shared_targets
            .query_map([team], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Caller {
            is_admin: team == ADMIN,
            target_ids,
            ..Caller::of_team(team)
        })
    }
}
