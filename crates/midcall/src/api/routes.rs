//! Every route.

use midcall_core::log::LogEntry;
use midcall_core::notice::Delivery;
use midcall_core::spec;
use midcall_core::stats::Stats;
use midcall_engine::Collection::{Agents, Tools, Webhooks};
use midcall_engine::{
    Agent, CallPatch, CallRecord, CheckedDraft, IssuedKey, NewCall, NewTenant, Put, TenantPatch, ToolForm, ToolResult,
};
use midcall_store::{
    ApiKey, CallActivity, CallFilter, DeliveryFilter, LogFilter, Page, Paging, TenantRecord, Unsettled,
};
use serde_json::{Map, Value};

use super::route::Access::{Manage, Open, Operator, Run, Token};
use super::route::Route;
use super::{apply, calls, definitions, drafts, log, mcp, service, tenants};
use crate::console;

type Object = Map<String, Value>;

/// The routes, in the order of the API's description.
#[rustfmt::skip]
pub fn all() -> Vec<Route> {
    vec![
        Route::new("POST /v1/calls", Run, "Start a call", calls::start).takes::<NewCall>().gives::<calls::Started>(201).gives::<calls::Started>(200),
        Route::new("GET /v1/calls", Manage, "List calls", log::calls).query::<CallFilter>().query::<Paging>().gives::<Page<CallRecord>>(200),
        Route::new("GET /v1/calls/{id}", Run, "Read a call", calls::read).gives::<CallRecord>(200),
        Route::new("PATCH /v1/calls/{id}", Run, "Change a call", calls::patch).takes::<CallPatch>().gives::<CallRecord>(200),
        Route::new("DELETE /v1/calls/{id}", Manage, "Erase a call, its log and its notices", calls::erase).gives_nothing(204),
        Route::new("GET /v1/calls/{id}/tools", Token, "The call's tools, as a model sees them", calls::tools).query::<calls::Format>().gives::<calls::Tools>(200),
        Route::new("GET /v1/calls/{id}/opening", Token, "The results of the call's call_start reads", calls::opening).gives::<calls::Opening>(200),
        Route::new("POST /v1/calls/{id}/invoke", Token, "Use a tool", calls::invoke).unmetered()
            .query::<calls::InvokeOptions>().takes::<calls::Invoked>().gives::<calls::Results>(200).gives_events(),
        Route::new("POST /v1/calls/{id}/turn", Token, "Say that the caller has spoken", calls::begin_turn).takes::<calls::Turn>().gives::<Object>(200),
        Route::new("POST /v1/calls/{id}/cancel", Token, "Say that the model will not see a result", calls::cancel).takes::<calls::Cancel>().gives::<Object>(200),
        Route::new("POST /v1/calls/{id}/render", Run, "Fill the call's variables into text", calls::render).takes::<calls::Text>().gives::<calls::Text>(200),
        Route::new("POST /v1/calls/{id}/end", Run, "End a call", calls::end).gives::<CallRecord>(200),
        Route::new("GET /v1/calls/{id}/events", Token, "Stream the call's background results and missed outcomes", calls::events).query::<calls::Resume>().gives_events(),
        Route::new("POST /v1/calls/{id}/mcp", Token, "The call's tools over MCP", mcp::in_call).unmetered().takes::<Value>().gives::<Value>(200).gives_nothing(202)
            .gives::<Object>(400).gives::<Object>(404),
        Route::new("POST /mcp", Run, "The tools over MCP, each use in a call of its own", mcp::alone).unmetered().takes::<Value>().gives::<Value>(200).gives_nothing(202)
            .gives::<Object>(400).gives::<Object>(404),

        Route::new("GET /v1/activity", Manage, "List calls, each with its latest and its failed invocations", log::activity).query::<CallFilter>().query::<Paging>().gives::<Page<CallActivity>>(200),
        Route::new("GET /v1/unsettled", Manage, "List the unknown actions, each with its call", log::unsettled).query::<Paging>().gives::<Page<Unsettled>>(200),
        Route::new("GET /v1/invocations", Manage, "List the log", log::list).query::<LogFilter>().query::<Paging>().gives::<Page<LogEntry>>(200),
        Route::new("GET /v1/invocations/{id}", Manage, "Read an entry of the log", log::read).gives::<LogEntry>(200),
        Route::new("POST /v1/invocations/{id}/settle", Manage, "Say what became of an unknown action", log::settle).takes::<log::Settlement>().gives::<LogEntry>(200),
        Route::new("GET /v1/stats", Manage, "Each tool's volume and latency", log::stats).query::<log::Window>().gives::<Stats>(200),
        Route::new("GET /v1/deliveries", Manage, "List event deliveries", log::deliveries).query::<DeliveryFilter>().query::<Paging>().gives::<Page<Delivery>>(200),
        Route::new("GET /v1/deliveries/{id}", Manage, "Read a delivery", log::delivery).gives::<Delivery>(200),
        Route::new("POST /v1/deliveries/{id}/resend", Manage, "Queue a notice again", log::resend).gives::<Delivery>(202),

        Route::new("GET /v1/tools", Manage, "List tools", |r| definitions::list(r, Tools)).query::<Paging>().gives::<Page<Object>>(200),
        Route::new("POST /v1/tools", Manage, "Add a tool", |r| definitions::put(r, Tools, Put::New)).takes::<spec::Tool>().gives::<Object>(201),
        Route::new("PUT /v1/tools", Manage, "Replace all tools at once", definitions::replace_tools).takes::<definitions::ToolSet>().gives::<definitions::ToolSet>(200),
        Route::new("GET /v1/tools/{name}", Manage, "Read a tool", |r| definitions::read(r, Tools)).gives::<Object>(200),
        Route::new("PUT /v1/tools/{name}", Manage, "Add or replace a tool", |r| definitions::put(r, Tools, Put::Either)).takes::<spec::Tool>().gives::<Object>(200),
        Route::new("DELETE /v1/tools/{name}", Manage, "Delete a tool", |r| definitions::remove(r, Tools)).gives_nothing(204),
        Route::new("GET /v1/tools/{name}/form", Manage, "What to fill in to try a tool", drafts::form).gives::<ToolForm>(200),
        Route::new("POST /v1/drafts", Manage, "Check a tool's definition without saving it", drafts::check).takes::<drafts::Draft>().gives::<CheckedDraft>(200),
        Route::new("POST /v1/calls/{id}/try", Manage, "Use a tool that is not saved", drafts::try_in_call).takes::<drafts::Trial>().gives::<ToolResult>(200),
        Route::new("GET /v1/agents", Manage, "List agents", |r| definitions::list(r, Agents)).query::<Paging>().gives::<Page<Object>>(200),
        Route::new("GET /v1/agents/{name}", Manage, "Read an agent", |r| definitions::read(r, Agents)).gives::<Object>(200),
        Route::new("PUT /v1/agents/{name}", Manage, "Add or replace an agent", |r| definitions::put(r, Agents, Put::Either)).takes::<Agent>().gives::<Object>(200),
        Route::new("DELETE /v1/agents/{name}", Manage, "Delete an agent", |r| definitions::remove(r, Agents)).gives_nothing(204),
        Route::new("GET /v1/webhooks", Manage, "List event endpoints", |r| definitions::list(r, Webhooks)).query::<Paging>().gives::<Page<Object>>(200),
        Route::new("POST /v1/webhooks", Manage, "Add an event endpoint", |r| definitions::put(r, Webhooks, Put::New)).takes::<spec::Webhook>().gives::<Object>(201),
        Route::new("GET /v1/webhooks/{id}", Manage, "Read an event endpoint", |r| definitions::read(r, Webhooks)).gives::<Object>(200),
        Route::new("PUT /v1/webhooks/{id}", Manage, "Replace an event endpoint", |r| definitions::put(r, Webhooks, Put::Existing)).takes::<spec::Webhook>().gives::<Object>(200),
        Route::new("DELETE /v1/webhooks/{id}", Manage, "Delete an event endpoint", |r| definitions::remove(r, Webhooks)).gives_nothing(204),
        Route::new("POST /v1/webhooks/{id}/test", Manage, "Send a test notice", log::test_notice).gives::<Delivery>(202),
        Route::new("GET /v1/settings", Manage, "Read the settings", definitions::settings).gives::<Object>(200),
        Route::new("PATCH /v1/settings", Manage, "Change the settings", definitions::patch_settings).takes::<spec::File>().gives::<Object>(200),
        Route::new("PUT /v1/definitions", Manage, "Make the tools, agents and settings match a tools file", apply::apply).query::<apply::Options>().takes::<spec::File>().gives::<apply::Applied>(200),

        Route::new("GET /v1/keys", Manage, "List keys", tenants::keys).query::<Paging>().gives::<Page<ApiKey>>(200),
        Route::new("POST /v1/keys", Manage, "Make a key", tenants::create_key).takes::<tenants::NewKey>().gives::<IssuedKey>(201),
        Route::new("DELETE /v1/keys/{id}", Manage, "Revoke a key", tenants::delete_key).gives_nothing(204),
        Route::new("GET /v1/tenants", Operator, "List tenants", tenants::list).query::<Paging>().gives::<Page<TenantRecord>>(200),
        Route::new("POST /v1/tenants", Operator, "Make a tenant", tenants::create).takes::<NewTenant>().gives::<tenants::Created>(201).gives::<tenants::Created>(200),
        Route::new("GET /v1/tenants/{id}", Operator, "Read a tenant", tenants::read).gives::<TenantRecord>(200),
        Route::new("PATCH /v1/tenants/{id}", Operator, "Rename, suspend or limit a tenant", tenants::patch).takes::<TenantPatch>().gives::<TenantRecord>(200),
        Route::new("DELETE /v1/tenants/{id}", Operator, "Erase a tenant", tenants::delete).gives_nothing(204),
        Route::new("POST /v1/tenants/{id}/key", Operator, "Replace a tenant's manage keys", tenants::reissue_key).gives::<IssuedKey>(201),

        Route::new("GET /console", Open, "", console::page),
        Route::new("GET /console/", Open, "", console::without_slash),
        Route::new("GET /console/{*file}", Open, "", console::file),

        Route::new("GET /metrics", Operator, "Prometheus metrics", service::metrics).gives_text("application/openmetrics-text"),
        Route::new("GET /healthz", Open, "Whether the process runs", service::health).gives::<Object>(200),
        Route::new("GET /readyz", Open, "Whether it can take invocations", service::readiness).gives::<Object>(200),
        Route::new("GET /openapi.json", Open, "This description", service::description).gives::<Object>(200),
    ]
}
