//! Looking back: at calls, their invocations, and event deliveries.

use http::StatusCode;
use midcall_store::CallFilter;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{ApiError, Handled, Request, reply};

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SettledAs {
    Ok,
    Error,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settlement {
    status: SettledAs,
    /// What the model is told if it asks again.
    output: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Window {
    /// 24 by default.
    #[schemars(range(min = 1, max = 48))]
    hours: Option<u32>,
}

fn call_filter(request: &Request) -> Result<CallFilter, ApiError> {
    let mut filter: CallFilter = request.query()?;
    let numbers = [&mut filter.from_number, &mut filter.to_number, &mut filter.phone];
    // A number's plus sign, typed into a query unencoded, arrives as a space.
    for number in numbers.into_iter().flatten().filter(|number| number.starts_with(' ')) {
        number.replace_range(..1, "+");
    }
    Ok(filter)
}

pub async fn calls(request: Request) -> Handled {
    reply::ok(&request.tenant()?.calls(call_filter(&request)?, request.query()?).await?)
}

pub async fn list(request: Request) -> Handled {
    reply::ok(&request.tenant()?.invocations(request.query()?, request.query()?).await?)
}

pub async fn activity(request: Request) -> Handled {
    reply::ok(&request.tenant()?.activity(call_filter(&request)?, request.query()?).await?)
}

pub async fn unsettled(request: Request) -> Handled {
    reply::ok(&request.tenant()?.unsettled(request.query()?).await?)
}

pub async fn read(request: Request) -> Handled {
    reply::ok(&request.tenant()?.invocation(request.parsed_id("invocation")?).await?)
}

pub async fn settle(request: Request) -> Handled {
    let Settlement { status, output } = request.json()?;
    reply::ok(&request.tenant()?.settle(request.parsed_id("invocation")?, status == SettledAs::Ok, output).await?)
}

pub async fn stats(request: Request) -> Handled {
    match request.query::<Window>()?.hours.unwrap_or(24) {
        hours @ 1..=48 => reply::ok(&request.tenant()?.stats(hours).await?),
        _ => Err(ApiError::invalid("`hours` must be from 1 to 48")),
    }
}

pub async fn deliveries(request: Request) -> Handled {
    reply::ok(&request.tenant()?.deliveries(request.query()?, request.query()?).await?)
}

pub async fn delivery(request: Request) -> Handled {
    reply::ok(&request.tenant()?.delivery(request.parsed_id("delivery")?).await?)
}

pub async fn resend(request: Request) -> Handled {
    Ok(reply::json(StatusCode::ACCEPTED, &request.tenant()?.resend(request.parsed_id("delivery")?).await?))
}

pub async fn test_notice(request: Request) -> Handled {
    Ok(reply::json(StatusCode::ACCEPTED, &request.tenant()?.send_test_notice(&request.id).await?))
}
