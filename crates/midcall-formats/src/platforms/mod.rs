//! Turns the tools of other voice platforms, and of MCP servers, into a tools file that calls the same endpoints.
//!
//! No secret of an export is copied, and nothing in one can name an environment variable outside its platform's prefix.

mod draft;
mod elevenlabs;
mod environment;
mod mcp;
mod parameters;
mod properties;
mod retell;
mod secrets;
mod vapi;
mod variables;

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use self::draft::Draft;
pub use self::elevenlabs::ELEVENLABS;
use self::environment::SecretVariables;
pub use self::mcp::{McpServer, import_mcp};
pub use self::retell::RETELL;
pub use self::secrets::SecretRules;
pub use self::vapi::VAPI;
use crate::import::text::{Names, identifier};
use crate::import::{Import, MAX_TOOLS, Note, Skip};

/// The keys under which any platform keeps a tool or a list of them.
const TOOL_HOLDERS: &[&str] = &["tools", "general_tools", "tools:append", "functions", "tool", "tool_config"];
/// The keys that name tools which are kept elsewhere.
const TOOL_REFERENCES: &[&str] = &["toolIds", "tool_ids", "mcp_server_ids"];

/// One platform's way to write tools.
pub struct Platform {
    /// Begins each secret's variable. With `VAPI` alone, an `X-Api-Key` header would send the account's own key.
    env_prefix: &'static str,
    /// Its names for midcall's built-in variables.
    built_ins: &'static [(&'static str, &'static str)],
    /// How the names begin of the other variables that it sets itself, which its users have never had to.
    own_variables: &'static [&'static str],
    read: fn(&Exported, &mut Draft) -> Result<(), Skip>,
}

/// What an import needs to know of midcall's own rules.
#[derive(Clone, Copy)]
pub struct LoaderRules<'a> {
    pub secrets: SecretRules,
    /// Loads one tool, or says what is wrong with it.
    pub check: &'a dyn Fn(&Value) -> Result<(), String>,
}

/// A tool as its platform wrote it.
struct Exported<'a> {
    tool: &'a Value,
    /// The objects around it, such as its agent, outermost first.
    holders: Vec<&'a Value>,
}

impl<'a> Exported<'a> {
    fn name(&self) -> Option<&'a str> {
        // A Vapi request tool has both, and only its own is meant.
        let mut names = [&self.tool["name"], &self.tool["function"]["name"]];
        if self.tool["type"] == "function" {
            names.reverse();
        }
        names.into_iter().find_map(filled)
    }

    /// ElevenLabs keeps the id beside the tool, in the object that holds both.
    fn ids(&self) -> impl Iterator<Item = &'a str> {
        self.outward().take(2).flat_map(|holder| [&holder["id"], &holder["tool_id"]]).filter_map(Value::as_str)
    }

    /// The tool and then the objects around it, nearest first.
    fn outward(&self) -> impl Iterator<Item = &'a Value> {
        [self.tool].into_iter().chain(self.holders.iter().rev().copied())
    }
}

/// Exports write an unset field as null or as empty text.
fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn runs_inside(tool: &Value, platform: &str) -> Skip {
    format!("a tool of type `{}` runs inside {platform}, and has no endpoint", tool["type"].as_str().unwrap_or("?"))
}

/// Finds tools at any depth, since agents, squads, states and flows each keep them somewhere else.
#[derive(Default)]
struct ToolSearch<'a> {
    holders: Vec<&'a Value>,
    found: Vec<Exported<'a>>,
    references: Vec<&'a str>,
}

impl<'a> ToolSearch<'a> {
    /// `key` is the one that `value` or its list stands under, and None at the top.
    fn visit(&mut self, value: &'a Value, key: Option<&str>) {
        if let Value::Array(list) = value {
            return list.iter().for_each(|item| self.visit(item, key));
        }
        let is_in_place = key.is_none_or(|key| TOOL_HOLDERS.contains(&key));
        let holds_tools = TOOL_HOLDERS.iter().any(|holder| value.get(holder).is_some());
        let has_tool_fields =
            ["type", "function", "parameters", "api_schema"].iter().any(|key| value.get(key).is_some());
        if is_in_place && has_tool_fields && !holds_tools {
            return self.found.push(Exported { tool: value, holders: self.holders.clone() });
        }
        self.holders.push(value);
        for (key, field) in entries(value) {
            if TOOL_REFERENCES.contains(&key) {
                self.references.extend(items(field).filter_map(Value::as_str));
            }
            self.visit(field, Some(key));
        }
        self.holders.pop();
    }
}

impl Platform {
    /// Makes a tools file from one tool, a list of them, or a whole agent.
    pub fn import(&'static self, export: &Value, rules: LoaderRules) -> Import {
        let mut search = ToolSearch::default();
        search.visit(export, None);
        let mut import = self.convert(&search.found, rules, self.read);
        let present: HashSet<_> = search.found.iter().flat_map(Exported::ids).collect();
        let missing = BTreeSet::from_iter(search.references.into_iter().filter(|id| !present.contains(id)));
        if !missing.is_empty() {
            let ids = Vec::from_iter(missing).join(", ");
            let reason = format!("it names these tools only by id, so they may need an export of their own: {ids}");
            import.notes.push(Note::remark("the agent", reason));
        }
        import
    }

    fn convert(
        &'static self,
        all: &[Exported],
        rules: LoaderRules,
        read: impl Fn(&Exported, &mut Draft) -> Result<(), Skip>,
    ) -> Import {
        let mut environment = SecretVariables::new(self.env_prefix);
        let mut tools = Vec::new();
        let mut notes = Vec::new();
        let mut chosen = 0;
        let mut names = Names::default();
        let mut seen = HashSet::new();
        for exported in all {
            let subject = exported.name().or(exported.tool["type"].as_str()).unwrap_or("a tool");
            let mut draft = Draft::new(self, rules.secrets, &mut environment);
            let outcome = read(exported, &mut draft);
            let (mut tool, losses) = draft.finish();
            // Each state of an agent repeats the tools that it shares with the others.
            if !seen.insert(format!("{subject} {tool}")) {
                continue;
            }
            chosen += 1;
            let outcome = outcome.and_then(|()| {
                if tools.len() == MAX_TOOLS {
                    return Err(format!("a tenant has at most {MAX_TOOLS} tools"));
                }
                give_name(&mut tool, exported.name().ok_or("it has no name")?, &mut names);
                (rules.check)(&tool)
            });
            match outcome {
                Ok(()) => {
                    if tool["name"] != subject {
                        notes.push(Note::remark(subject, format!("it is now named {}", tool["name"])));
                    }
                    notes.extend(losses.into_iter().map(|loss| Note::remark(subject, loss)));
                    tools.push(tool);
                }
                Err(reason) => notes.push(Note::skipped(subject, reason)),
            }
        }
        let imported = tools.len();
        let file = json!({"tools": tools});
        Import { environment: environment.used_in(&file), file, chosen, imported, notes }
    }
}

/// Gives the tool a valid name. Its requests still carry the old one.
fn give_name(tool: &mut Value, old: &str, names: &mut Names) {
    let name = names.claim(&identifier(old, "-"));
    if name != old && tool["profile"] != "plain" {
        tool["remote_name"] = old.into();
    }
    tool["name"] = name.into();
}
