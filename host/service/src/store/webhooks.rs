//! Webhooks, and what they have yet to be told.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};

use super::database::Store;
use super::rows;
use crate::records::{Alert, Webhook, WebhookAddress};
use crate::refusal::Refusal;

pub struct Delivery {
    pub id: i64,
    pub webhook_id: i64,
    pub message: String,
    /// How often sending it has failed.
    pub attempts: u32,
}

impl Store {
    /// The webhook's id is set here.
    pub fn add_webhook(
        &self,
        mut webhook: Webhook,
        address: &WebhookAddress,
    ) -> Result<Webhook, Refusal> {
        let sealed = self.vault.seal(&serde_json::to_string(address)?);
        let sealed = sealed.map_err(|error| Refusal::of_field("url", error))?;
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        webhook.id = rows::next_id::<Webhook>(&transaction)?;
        rows::put(&transaction, webhook.id, &webhook)?;
        let sql = "UPDATE webhooks SET sealed_address = ? WHERE id = ?";
        transaction.execute(sql, (sealed, webhook.id))?;
        transaction.commit()?;
        Ok(webhook)
    }

    pub fn address_of_webhook(&self, id: i64) -> Result<WebhookAddress> {
        let sql = "SELECT sealed_address FROM webhooks WHERE id = ?";
        let sealed: Vec<u8> = self.connection().query_row(sql, [id], |row| row.get(0))?;
        Ok(serde_json::from_str(&self.vault.unseal(&sealed)?)?)
    }

    pub fn post_alert(&self, alert: &Alert) -> Result<()> {
        post_alert(&self.connection(), alert)
    }

    /// Of those that are due, the oldest that has failed least. So one that is always refused holds up no other.
    pub fn next_delivery(&self, now: &str) -> Result<Option<Delivery>> {
        let connection = self.connection();
        let mut statement = connection.prepare_cached(
            "SELECT id, webhook_id, message, attempts FROM deliveries WHERE due_at <= ? ORDER BY attempts, id LIMIT 1",
        )?;
        let delivery = statement.query_row([now], |row| {
            Ok(Delivery {
                id: row.get(0)?,
                webhook_id: row.get(1)?,
                message: row.get(2)?,
                attempts: row.get(3)?,
            })
        });
        Ok(delivery.optional()?)
    }

    pub fn finish_delivery(&self, id: i64) -> Result<()> {
        self.connection()
            .execute("DELETE FROM deliveries WHERE id = ?", [id])?;
        Ok(())
    }

    /// Puts off all that its webhook is to hear, so that one that hangs does not hold up the others.
    /// Those of its messages that are older than `max_age` are dropped.
    pub fn postpone_after(&self, failed: &Delivery, until: &str, max_age: Duration) -> Result<()> {
        let connection = self.connection();
        connection.execute(
            "UPDATE deliveries SET attempts = attempts + (id = ?), due_at = ? WHERE webhook_id = ?",
            (failed.id, until, failed.webhook_id),
        )?;
        connection.execute(
            "DELETE FROM deliveries WHERE webhook_id = ? AND posted_at_s < unixepoch() - ?",
            (failed.webhook_id, max_age.as_secs() as i64),
        )?;
        Ok(())
    }

    pub fn waiting_deliveries(&self) -> Result<u32> {
        let sql = "SELECT count(*) FROM deliveries";
        Ok(self.connection().query_row(sql, [], |row| row.get(0))?)
    }
}

pub(super) fn post_alert(connection: &Connection, alert: &Alert) -> Result<()> {
    let message = serde_json::to_string(alert)?;
    for webhook in rows::select::<Webhook>(connection, "", [])? {
        if webhook.follows(&alert.team) {
            let sql = "INSERT INTO deliveries (webhook_id, message) VALUES (?, ?)";
            connection.execute(sql, (webhook.id, &message))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vault::tests::vault_in;

    #[test]
    fn a_message_that_is_always_refused_neither_holds_up_nor_drops_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("db"), vault_in(folder.path(), "key")).unwrap();
        let rows = "INSERT INTO webhooks (id, body) VALUES (1, '{}');
            INSERT INTO deliveries (webhook_id, message) VALUES (1, 'refused'), (1, 'welcome')";
        store.connection().execute_batch(rows).unwrap();
        let next = || store.next_delivery("").unwrap().unwrap();
        let refused = next();
        for _ in 0..100 {
            store
                .postpone_after(&refused, "", Duration::from_secs(3600))
                .unwrap();
        }
        assert_eq!(store.waiting_deliveries().unwrap(), 2);
        assert_eq!(next().message, "welcome");
    }
}
