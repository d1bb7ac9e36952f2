//! Refresh tokens that their servers have rotated. Using one may revoke it, so nodes take turns.

use std::time::Duration;

use crate::database::{Mode, params};
use crate::{Result, Scope, now};

/// Which node may use a client's refresh token.
pub enum TokenTurn {
    /// This node may renew. It gets the latest refresh token, if the configured one has been replaced.
    Ours(Option<String>),
    /// Another node is using it.
    Theirs,
}

impl Scope {
    /// Takes the turn to use an OAuth2 client's refresh token, for at most this long.
    pub async fn take_token_turn(&self, client: String, lasting: Duration) -> Result<TokenTurn> {
        self.run(Mode::Durable, move |tx, tenant| {
            let sql = "INSERT INTO midcall_refresh_tokens VALUES (?1, ?2, ?3, NULL) ON CONFLICT (tenant, client) \
                DO UPDATE SET locked_until = ?3 WHERE midcall_refresh_tokens.locked_until < ?4 RETURNING sealed";
            // Alone, a lock can only be left over from a crash.
            let expired = if tx.shared.is_clustered { now().0 } else { i64::MAX };
            let Some(mut row) = tx.one(sql, params![tenant, client, now() + lasting, expired])? else {
                return Ok(TokenTurn::Theirs);
            };
            Ok(TokenTurn::Ours(row.maybe_bytes().map(|sealed| tx.shared.sealer.open(tenant.0, sealed)).transpose()?))
        })
        .await
    }

    /// Gives the turn back, with the new refresh token if the server has rotated it.
    pub async fn end_token_turn(&self, client: String, rotated: Option<String>) -> Result<()> {
        self.run(Mode::Durable, move |tx, tenant| {
            let sealed = rotated.map(|token| tx.shared.sealer.seal(tenant.0, &token));
            let sql = "UPDATE midcall_refresh_tokens SET locked_until = 0, sealed = coalesce(?3, sealed) WHERE tenant = ?1 \
                AND client = ?2";
            tx.execute(sql, params![tenant, client, sealed])
        })
        .await
    }
}
