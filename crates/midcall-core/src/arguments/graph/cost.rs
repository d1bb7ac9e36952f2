//! What checking a value would cost, worked out before the validator is let near it.

use serde_json::Value;

use super::{Graph, MAX_STEPS, NodeId, ROOT};

impl Graph {
    /// The steps of the validator's worst case on this value, if within bounds. Choices within choices multiply them.
    pub fn cost(&self, value: &Value) -> Option<usize> {
        let mut steps = MAX_STEPS;
        self.spend(ROOT, value, &mut steps).map(|()| MAX_STEPS - steps)
    }

    fn spend(&self, id: NodeId, value: &Value, steps: &mut usize) -> Option<()> {
        let node = &self.nodes[id];
        let matching = match value {
            Value::String(text) => node.pattern_cost.steps(text.len()),
            Value::Object(fields) if !node.patterns.is_empty() => {
                fields.keys().map(|key| node.pattern_cost.steps(key.len())).fold(0, usize::saturating_add)
            }
            _ => 0,
        };
        *steps = steps.checked_sub(matching.saturating_add(1 + node.weight))?;
        node.in_place().try_for_each(|other| self.spend(other, value, steps))?;
        for key in
            value.as_object().into_iter().flat_map(|fields| fields.keys()).filter(|_| !node.child_tests.is_empty())
        {
            // One of them may be `propertyNames`.
            node.child_tests.iter().try_for_each(|id| self.spend(*id, &key.as_str().into(), steps))?;
        }
        let mut child = |ids: &mut dyn Iterator<Item = NodeId>, child: &Value| {
            *steps = steps.checked_sub(1 + node.patterns.len())?;
            ids.chain(node.child_tests.iter().copied()).try_for_each(|id| self.spend(id, child, steps))
        };
        match value {
            Value::Array(items) => {
                items.iter().enumerate().try_for_each(|(index, item)| child(&mut node.item(index).into_iter(), item))
            }
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                child(
                    &mut node.declaring(key).chain(node.additional.filter(|_| !node.properties.contains_key(key))),
                    field,
                )
            }),
            _ => Some(()),
        }
    }
}
