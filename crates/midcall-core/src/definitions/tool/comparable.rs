//! When two spellings of a tool's arguments ask for the same thing.

use serde_json::Value;

use super::Tool;
use crate::call::CallRecord;
use crate::json;
use crate::spec::Effect;
use crate::template::Arguments;

impl Tool {
    /// The arguments in a form where `==` means "the same": `10` is `10.0`, a value with a `format` has one spelling,
    /// and so has one that `guard.from` would send in its source's.
    pub fn comparable(&self, arguments: &Arguments, call: &CallRecord) -> Arguments {
        let mut comparable: Arguments =
            arguments.iter().map(|(name, value)| (name.clone(), json::by_meaning(value))).collect();
        for format in self.parameters.formats() {
            for (name, argument) in &mut comparable {
                self.parameters.rewrite(format, name, argument, |text| format.canonical(text, call).map(Value::from));
            }
        }
        for offered in self.guard.iter().flat_map(|guard| &guard.from) {
            offered.make_comparable(&mut comparable, call);
        }
        comparable
    }

    /// Those of the [comparable](Self::comparable) arguments that are part of its identity.
    pub fn identifying(&self, arguments: &Arguments, call: &CallRecord) -> Arguments {
        let mut identifying = self.comparable(arguments, call);
        identifying.retain(|name, _| self.is_in_identity(name));
        identifying
    }

    /// Those by which two jobs differ. A `once` in other words is the same `once`.
    pub fn telling(&self, arguments: &Arguments, call: &CallRecord) -> Arguments {
        if self.effect() == Effect::Once { self.identifying(arguments, call) } else { self.comparable(arguments, call) }
    }

    /// Whether the two values are the same for the argument `name`.
    pub fn is_same_argument(&self, name: &str, values: [&Value; 2], call: &CallRecord) -> bool {
        let alone = |value: &Value| Arguments::from_iter([(name.to_owned(), value.clone())]);
        let [one, other] = values.map(|value| self.comparable(&alone(value), call));
        one == other
    }
}
