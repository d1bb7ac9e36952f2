//! A tool, compiled once when it is loaded and then shared.

mod comparable;
mod related;
mod times;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub use self::related::{AcrossCalls, Mapping, Prefetch, Reconcile, Step, Undo};
use crate::arguments::Parameters;
use crate::call::CallState;
use crate::fault::Faults;
use crate::guard::Guard;
use crate::path::Path;
use crate::redirect::Redirects;
use crate::request::Endpoint;
use crate::response::Reading;
use crate::spec::{Effect, Retry, Times, Trigger};
use crate::template::{Arguments, Template};

/// What [`is_name`] asks, in words.
pub const NAME_RULE: &str =
    "a tool needs a `name` of 1 to 64 letters, digits, `_` and `-`, not beginning with a digit or `-`";

/// Everything that is known of a tool before any call uses it.
pub struct Tool {
    pub name: String,
    pub description: Template,
    pub parameters: Parameters,
    /// None for a tool with `steps`, and in webhook mode when there is no `webhook_url`.
    pub endpoint: Option<Arc<Endpoint>>,
    pub rules: Rules,
    /// Whether `effect` was written, rather than taken from the method.
    pub declares_effect: bool,
    /// The tools that reverse this one.
    pub undos: Vec<Undo>,
    pub guard: Option<Guard>,
    pub steps: Vec<Step>,
    pub reconcile: Option<Reconcile>,
    pub across_calls: Option<AcrossCalls>,
    pub prefetch: Vec<Prefetch>,
    pub reading: Reading,
    /// How its endpoint writes times.
    pub times: Option<Times>,
    pub timeout: Duration,
    /// What to say, and how long after the start, in order. [`Tool::say`] fills them in.
    pub lines: Vec<(Duration, Template)>,
    pub background: bool,
    /// Hidden from the model.
    pub internal: bool,
    pub trigger: Option<Trigger>,
    pub redirects: Redirects,
    /// Every variable that its request, its guard, its steps' arguments or `across_calls` names.
    pub needs: Vec<String>,
    /// Those in its URL and its `const` values, which say what it acts on.
    pub target_variables: Vec<String>,
    /// Those that fill a hidden argument which is `sensitive`, such as digits that the caller keyed in.
    pub sensitive_variables: Vec<String>,
    /// Those in its description and its schema, which the model reads.
    pub described_variables: Vec<String>,
    /// Those that fill a credential.
    pub secret_variables: Vec<String>,
    /// Where its `const`s put a secret in the arguments.
    pub secret_arguments: Vec<Path>,
    /// Those secrets.
    pub secret_constants: Vec<String>,
    /// Whether it names one of [`CLOCK_VARIABLES`](crate::time::CLOCK_VARIABLES) anywhere.
    pub uses_clock: bool,
    /// As it was written, with its secrets.
    pub definition: Value,
    /// Its share of the tenant's [`Budget`](crate::budget::Budget).
    pub cost: usize,
    /// Faults that keep a definition from being saved, but do not stop one that is already stored from loading.
    pub objections: Faults,
    /// What `midcall check` would suggest.
    pub advice: Vec<&'static str>,
}

/// What a repeat of a tool's action would do, and what makes one a repeat.
#[derive(Clone, Debug)]
pub struct Rules {
    pub effect: Effect,
    pub retry: Retry,
    /// The arguments of its identity. None: all of them.
    pub arguments: Option<Vec<String>>,
    /// The variables of its identity.
    pub variables: Vec<String>,
    /// Those in its headers, which count only if a look-up sets them. One that the runtime sets may be a trace id.
    pub header_variables: Vec<String>,
}

impl Tool {
    /// Its own effect. For a tool with `steps`, ask [`Catalog::effect_of`](crate::catalog::Catalog::effect_of).
    pub fn effect(&self) -> Effect {
        self.rules.effect
    }

    /// Whether it changes something by a request of its own, and not through steps.
    pub fn is_single_action(&self) -> bool {
        self.steps.is_empty() && self.effect().is_action()
    }

    /// Whether two of its actions must agree on this argument to be the same.
    pub fn is_in_identity(&self, argument: &str) -> bool {
        self.rules.arguments.as_ref().is_none_or(|names| names.iter().any(|name| name == argument))
    }

    /// The model's arguments, with those hidden ones that the call can fill.
    pub(crate) fn with_hidden<'a>(&self, arguments: &'a Arguments, call: &CallState) -> Cow<'a, Arguments> {
        let mut all = Cow::Borrowed(arguments);
        if self.parameters.has_hidden() {
            // One that cannot be filled is left out here, and stops the request later.
            self.parameters.complete(all.to_mut(), call).ok();
        }
        all
    }
}

/// Whether every model provider takes this as a tool's name.
pub fn is_name(name: &str) -> bool {
    let rest = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name.chars().all(rest)
}
