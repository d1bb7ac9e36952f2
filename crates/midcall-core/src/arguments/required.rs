//! Finds `required` names that their object does not declare, and so would refuse.

use std::collections::BTreeSet;

use super::graph::{Graph, NodeId, ROOT};
use crate::fault::{Faults, Place, suggestion};
use crate::json;

/// Deeper objects of a schema that large are not looked into.
const MOST_WORK: usize = 100_000;

/// `place` is the schema's. A name may be declared by any subschema that describes the same object.
pub fn check(graph: &Graph, place: &Place, faults: &mut Faults) {
    let mut pending: Vec<(Vec<NodeId>, Place)> = vec![(vec![ROOT], place.clone())];
    let (mut visited, mut work) = (BTreeSet::new(), 0);
    while let Some((ids, place)) = pending.pop().filter(|_| work < MOST_WORK && faults.room() > 0) {
        if ids.is_empty() || place.0.len() > 2 * json::MAX_DEPTH || !visited.insert(ids.clone()) {
            continue;
        }
        let family = graph.family(&ids);
        let declared: BTreeSet<_> =
            family.clone().flat_map(|node| node.properties.keys()).map(String::as_str).collect();
        let required: BTreeSet<_> = family.clone().flat_map(|node| &node.required).collect();
        work += family.clone().count() * (1 + declared.len() + required.len());
        if work >= MOST_WORK {
            return;
        }
        for name in required.into_iter().filter(|name| !graph.declares_key(&ids, name)).take(faults.room()) {
            let (nearest, name) = (suggestion(name, declared.iter().copied()), json::prefix(name, 64));
            faults
                .add(place.at("required"), format!("`{name}` is required, but is not among the `properties`{nearest}"));
        }
        pending.extend(declared.iter().map(|key| (graph.of_field(&ids, key), place.at("properties").at(key))));
        pending.push((graph.of_item(&ids, usize::MAX), place.at("items")));
    }
}
