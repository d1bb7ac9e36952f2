//! Retell's custom functions, from an LLM, its states or a conversation flow.

use super::draft::Draft;
use super::{Exported, Platform, entries, filled, runs_inside};
use crate::import::Skip;

/// For `midcall import retell`.
pub static RETELL: Platform = Platform {
    env_prefix: "RETELL_TOOL",
    built_ins: &[("user_number", "from_number"), ("agent_number", "to_number"), ("current_time", "now")],
    own_variables: &["current_time_", "current_hour", "current_calendar", "session_type", "session_duration"],
    read,
};

fn read(exported: &Exported, draft: &mut Draft) -> Result<(), Skip> {
    let tool = exported.tool;
    match tool["type"].as_str() {
        Some("custom") | None => {}
        Some("mcp") => return Err(super::mcp::USE_IMPORT_MCP.into()),
        Some(_) => return Err(runs_inside(tool, "Retell")),
    }
    let defaults = exported.outward().find_map(|holder| holder["default_dynamic_variables"].as_object());
    draft.default_variables = defaults.cloned().unwrap_or_default();

    draft.set_description(&tool["description"]);
    draft.tool["profile"] = "retell".into();
    draft.set_method(&tool["method"]);
    draft.set_url(tool["url"].as_str().unwrap_or_default(), &[]);
    // Retell signs with the account's API key, so that is what its endpoints verify with.
    draft.tool["secret"] = draft.environment.known("RETELL_API_KEY").into();
    if tool["args_at_root"] == true {
        draft.tool["args_only"] = true.into();
    }
    if tool["parameters"].is_object() {
        draft.tool["parameters"] = draft.schema(&tool["parameters"]).into();
    }
    for (name, value) in entries(&tool["headers"]) {
        draft.add_header(name, value);
    }
    for (key, value) in entries(&tool["query_params"]) {
        draft.add_query_parameter(key, value);
    }
    for (name, path) in entries(&tool["response_variables"]) {
        if let Some(path) = filled(path) {
            draft.keep_variable(name, path);
        }
    }
    draft.set_timeout(tool["timeout_ms"].as_f64());
    if tool["speak_during_execution"] == true {
        match filled(&tool["execution_message_description"]) {
            Some(line) if tool["execution_message_type"] == "static_text" => {
                draft.tool["execution"]["speak_during"]["text"] = draft.text(line).into();
            }
            _ => draft.lose("the model made up what to say meanwhile: write a line in `execution.speak_during.text`"),
        }
    }
    Ok(())
}
