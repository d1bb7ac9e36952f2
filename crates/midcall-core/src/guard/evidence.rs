//! What guards remember of a call's successful invocations.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{self, Shape};
use crate::template::Arguments;

/// One successful invocation of a tool that a guard reads.
#[derive(Clone, Copy, Debug)]
pub struct Evidence<'a> {
    pub tool: &'a str,
    pub answer: &'a Remembered,
    /// Whether the model has been given its output.
    pub seen: bool,
}

/// An invocation's arguments and answer. It is kept as text, and parsed when a guard first reads it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Remembered(Arc<Texts>);

#[derive(Serialize, Deserialize)]
struct Texts {
    args: String,
    body: Option<String>,
    #[serde(default, skip_serializing_if = "json::is_default")]
    shape: Shape,
    /// None if it is the same as the body, as it is for most tools.
    output: Option<String>,
    #[serde(skip)]
    parsed: OnceLock<Parsed>,
}

struct Parsed {
    args: Value,
    body: Value,
}

impl Remembered {
    /// `body` is the whole answer as JSON text, and `output` is what the model got of it.
    pub fn new(args: &Arguments, body: Option<&str>, shape: Shape, output: &str) -> Self {
        Self(Arc::new(Texts {
            args: json::text(args),
            body: body.map(Into::into),
            shape,
            output: (body != Some(output)).then(|| output.into()),
            parsed: OnceLock::new(),
        }))
    }

    /// The size of its text.
    pub fn bytes(&self) -> usize {
        let Texts { args, body, output, .. } = &*self.0;
        args.len() + body.iter().chain(output).map(String::len).sum::<usize>()
    }

    pub(super) fn args(&self) -> &Value {
        &self.parsed().args
    }

    /// Null if the answer was not JSON.
    pub(super) fn body(&self) -> &Value {
        &self.parsed().body
    }

    pub(super) fn shape(&self) -> Shape {
        self.0.shape
    }

    /// Only a refusal needs it, so it is parsed each time.
    pub(super) fn output(&self) -> Value {
        self.0.output.as_ref().or(self.0.body.as_ref()).and_then(|text| json::parse(text)).unwrap_or_default()
    }

    fn parsed(&self) -> &Parsed {
        self.0.parsed.get_or_init(|| Parsed {
            args: json::parse(&self.0.args).unwrap_or_default(),
            body: self.0.body.as_deref().and_then(json::parse).unwrap_or_default(),
        })
    }
}

impl PartialEq for Remembered {
    fn eq(&self, other: &Self) -> bool {
        (&self.0.args, &self.0.body, self.0.shape, &self.0.output)
            == (&other.0.args, &other.0.body, other.0.shape, &other.0.output)
    }
}

/// Gives the size alone, since an answer may hold what nobody should see.
impl fmt::Debug for Remembered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Remembered({} bytes)", self.bytes())
    }
}
