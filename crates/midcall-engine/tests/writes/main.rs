//! That a write happens once and the model is told the truth, on SQLite and on PostgreSQL.
#![allow(clippy::unwrap_used)]

/// Makes a test for each store from each `async fn(Rig)`.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::rig::{Database, Rig};

            #[tokio::test]
            async fn sqlite() {
                super::$test(Rig::start(Database::sqlite()).await).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(Rig::start(Database::postgres()).await).await;
            }
        }
    )*};
}

mod busy_log;
mod cancels;
mod conversations;
mod endpoint;
mod late;
mod repeats;
mod retention;
mod rig;
mod suspension;
mod variables;
