//! More calls, so that the console has something of each kind to show.

use std::sync::atomic::Ordering;
use std::time::Duration;

use midcall_engine::{Call, Invocation, Tenant};
use serde_json::{Value, json};

use super::clinic::Clinic;
use super::{day, start_call};
use crate::options::Fatal;

const BETWEEN_CALLS: Duration = Duration::from_secs(30);
const BETWEEN_TURNS: Duration = Duration::from_secs(3);

async fn ask(call: &Call, turn: u32, name: &str, arguments: Value) -> Result<(), Fatal> {
    call.invoke(Invocation { turn: Some(turn), ..Invocation::new(name, arguments) }).await?;
    Ok(())
}

async fn search(call: &Call, number: u32) -> Result<(), Fatal> {
    ask(call, 1, "search_appointments", json!({"date": day(number + 1)})).await
}

/// Asks, and books after the caller's yes. The minutes come as text, a slip that midcall mends.
async fn book(call: &Call, number: u32) -> Result<(), Fatal> {
    let arguments = json!({"slot": format!("{}T09:00", day(number + 1)), "minutes": "30"});
    ask(call, 2, "book_appointment", arguments.clone()).await?;
    ask(call, 3, "book_appointment", arguments).await
}

/// Three calls that go wrong: a slip of the model's, a wrong secret, and a retry followed by a write in doubt.
pub async fn failing_calls(tenant: &Tenant, clinic: &Clinic) -> Result<(), Fatal> {
    let call = start_call(tenant, 1).await?;
    ask(&call, 1, "search_appointments", json!({"date": "next Tuesday"})).await?;
    search(&call, 1).await?;
    call.end().await?;

    let call = start_call(tenant, 2).await?;
    search(&call, 2).await?;
    ask(&call, 2, "check_insurance", json!({"policy": "P-20417"})).await?;
    call.end().await?;

    let call = start_call(tenant, 3).await?;
    clinic.fails_next.store(true, Ordering::Relaxed);
    search(&call, 3).await?;
    book(&call, 3).await?;
    clinic.fails_next.store(true, Ordering::Relaxed);
    ask(&call, 4, "text_confirmation", json!({})).await?;
    call.end().await?;
    Ok(())
}

/// An ordinary booking now and then, at a caller's pace.
pub async fn keep_calling(tenant: &Tenant) -> Result<(), Fatal> {
    for number in 4.. {
        let call = start_call(tenant, number).await?;
        search(&call, number).await?;
        tokio::time::sleep(BETWEEN_TURNS).await;
        book(&call, number).await?;
        tokio::time::sleep(BETWEEN_TURNS).await;
        ask(&call, 4, "text_confirmation", json!({})).await?;
        call.end().await?;
        tokio::time::sleep(BETWEEN_CALLS).await;
    }
    Ok(())
}
