//! The tools that an MCP server lists. They are someone else's text, so nothing in them becomes a variable.

use serde_json::Value;

use super::draft::Draft;
use super::{Exported, LoaderRules, Platform, filled, parameters};
use crate::import::text::{has_placeholder, prose};
use crate::import::{Import, Skip};

/// Why a platform's MCP tool is skipped.
pub const USE_IMPORT_MCP: &str = "it is an MCP server's: use `midcall import mcp` with that server's URL";
const MAX_DESCRIPTION: usize = 8000;

static MCP: Platform = Platform { env_prefix: "MCP_TOOL", built_ins: &[], own_variables: &[], read };

/// How to reach a server, as the user wrote it. Either part may hold a `${NAME}`, which is kept.
pub struct McpServer<'a> {
    pub url: &'a str,
    pub headers: &'a [(String, String)],
}

/// Makes a tool of each entry of a server's `tools/list`.
pub fn import_mcp(server: &McpServer, listed: &[Value], rules: LoaderRules) -> Import {
    let all: Vec<_> = listed.iter().map(|tool| Exported { tool, holders: Vec::new() }).collect();
    MCP.convert(&all, rules, |exported, draft| {
        if server.url.contains("${") {
            draft.tool["url"] = server.url.into();
        } else {
            draft.set_url(server.url, &[]);
        }
        for (name, value) in server.headers {
            if value.contains("${") {
                draft.tool["headers"][name] = value.as_str().into();
            } else {
                draft.add_header(name, &value.as_str().into());
            }
        }
        read(exported, draft)
    })
}

fn read(exported: &Exported, draft: &mut Draft) -> Result<(), Skip> {
    let tool = exported.tool;
    if tool["execution"]["taskSupport"] == "required" {
        return Err("it runs only as one of MCP's tasks".into());
    }
    let description = filled(&tool["description"]).or(filled(&tool["title"]));
    draft.tool["description"] = description.map(|text| prose(text, MAX_DESCRIPTION)).into();
    draft.tool["profile"] = "mcp".into();

    let mut schema = tool["inputSchema"].as_object().cloned().unwrap_or_default();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(|all| all.values_mut()).filter_map(Value::as_object_mut) {
        // In a tools file, a `const` here is always sent, and is a template.
        if let Some(only) = property.shift_remove("const") {
            property.insert("enum".into(), vec![only].into());
        }
    }
    let mut harmless = |text: &str| if has_placeholder(text) { prose(text, MAX_DESCRIPTION) } else { text.to_owned() };
    parameters::tidy(&mut schema, &mut harmless);
    draft.tool["parameters"] = schema.into();

    if tool["annotations"]["readOnlyHint"] == true {
        draft.tool["effect"] = "read".into();
    } else if tool["annotations"]["idempotentHint"] == true {
        draft.tool["effect"] = "idempotent".into();
    }
    Ok(())
}
