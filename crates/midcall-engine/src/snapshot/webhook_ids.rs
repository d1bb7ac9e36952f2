//! Keeps the id of a tools file's event endpoint when its URL is corrected, since waiting notices name that id.
//!
//! Loading a file gives each endpoint an id that is a hash of its address. The store remembers which endpoints the file
//! had last time, and an address that has never been seen takes over the id of the endpoint that it replaces.

use std::collections::BTreeSet;
use std::sync::Arc;

use midcall_core::catalog::Catalog;
use midcall_core::json;
use midcall_core::notice::DeliveryStatus;
use midcall_core::spec::EventProfile;
use midcall_store::{Definition, DefinitionKind, DeliveryFilter, Edit, Paging, Scope};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The name under which the history is stored, beside the tenant's settings.
const NAME: &str = "file_webhooks";
const MOST_ADDRESSES: usize = 200;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct History {
    /// The file's endpoints when it was last loaded, in order.
    last: Vec<FileWebhook>,
    /// Every address that a file has had, newest first.
    seen: Vec<FileWebhook>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct FileWebhook {
    /// The id that loading gives it.
    address: String,
    id: String,
    /// A notice's body is in this format, so only an endpoint of the same profile can take it.
    profile: EventProfile,
}

/// Gives the file's event endpoints the ids that they had before.
pub(crate) async fn restore(scope: &Scope, file: &mut Catalog) -> Result<()> {
    let loaded: Vec<_> = (file.webhooks.iter())
        .map(|webhook| FileWebhook { address: webhook.id.clone(), id: webhook.id.clone(), profile: webhook.profile })
        .collect();
    let kept = loop {
        let stored = scope.load().await?.ok_or(Error::NotFound("tenant"))?;
        let definitions = stored.definitions.open()?;
        let own = definitions.iter().find(|stored| stored.kind == DefinitionKind::Settings && stored.name == NAME);
        let history: Option<History> = own.and_then(|own| serde_json::from_value(own.fields.clone().into()).ok());
        let next = match &history {
            Some(history) => history.followed_by(&loaded),
            None if loaded.is_empty() => return Ok(()),
            None => guess_history(scope, &definitions, &loaded).await?.followed_by(&loaded),
        };
        let fields = json::value(&next).as_object().cloned().unwrap_or_default();
        let put = Definition {
            kind: DefinitionKind::Settings,
            name: NAME.into(),
            position: Default::default(),
            fields,
            retired: vec![],
        };
        let edit = Edit { put: vec![put], ..Edit::default() };
        if history.as_ref() == Some(&next) {
            break next.last;
        }
        let was_stored = scope.edit(stored.revision, scope.seal(edit), retention_days(file, &definitions)).await?;
        if was_stored {
            break next.last;
        }
    };
    for (webhook, endpoint) in file.webhooks.iter_mut().zip(kept) {
        Arc::make_mut(webhook).id = endpoint.id;
    }
    Ok(())
}

/// An edit stores this too. It is set again once the file is in use, but a sweep may come first.
fn retention_days(file: &Catalog, definitions: &[Definition]) -> u32 {
    let settings = definitions.iter().find(|stored| stored.kind == DefinitionKind::Settings && stored.name.is_empty());
    let through_api = settings.and_then(|settings| json::as_text(settings.fields.get("retention_days")?).parse().ok());
    file.settings.retention_days.or(through_api).unwrap_or(file.settings.retention_days())
}

/// For a store that has no history. One id with waiting notices and one endpoint that never had any are taken as a pair.
async fn guess_history(scope: &Scope, definitions: &[Definition], loaded: &[FileWebhook]) -> Result<History> {
    let waiting = DeliveryFilter { status: Some(DeliveryStatus::Pending), ..DeliveryFilter::default() };
    let waiting = scope.deliveries(waiting, Paging::default()).await?.data;
    let is_known = |id: &String| {
        loaded.iter().any(|endpoint| endpoint.id == *id) || definitions.iter().any(|stored| stored.name == *id)
    };
    let mut stranded: BTreeSet<_> =
        waiting.into_iter().map(|notice| notice.webhook_id).filter(|id| !is_known(id)).collect();
    let mut last = loaded.to_vec();
    let mut unused = Vec::new();
    for endpoint in last.iter_mut().filter(|_| stranded.len() == 1) {
        let its_own = DeliveryFilter { webhook_id: Some(endpoint.id.clone()), ..DeliveryFilter::default() };
        if scope.deliveries(its_own, Paging::default()).await?.data.is_empty() {
            unused.push(endpoint);
        }
    }
    if let ([endpoint], Some(id)) = (unused.as_mut_slice(), stranded.pop_first()) {
        endpoint.id = id;
    }
    Ok(History { seen: last.clone(), last })
}

impl History {
    /// The history after a file with these endpoints has been loaded.
    fn followed_by(&self, loaded: &[FileWebhook]) -> Self {
        let (mut last, mut new, mut taken) = (loaded.to_vec(), Vec::new(), BTreeSet::new());
        for (position, endpoint) in last.iter_mut().enumerate() {
            match self.seen.iter().find(|seen| seen.address == endpoint.address) {
                Some(seen) if taken.insert(&seen.id) => endpoint.id = seen.id.clone(),
                _ => new.push(position),
            }
        }
        let gone: Vec<_> = self.last.iter().enumerate().filter(|(_, endpoint)| !taken.contains(&endpoint.id)).collect();
        for (rank, position) in new.iter().enumerate() {
            // As many came as went: each replaces one. Otherwise only a change in place is a correction.
            let replaced =
                if gone.len() == new.len() { gone.get(rank) } else { gone.iter().find(|(at, _)| at == position) };
            match replaced.filter(|(_, old)| old.profile == last[*position].profile) {
                Some((_, old)) => last[*position].id = old.id.clone(),
                None => last[*position].id = unused_id(&last[*position].address, self),
            }
        }
        let earlier = self.seen.iter().filter(|seen| last.iter().all(|endpoint| endpoint.address != seen.address));
        Self { seen: last.iter().chain(earlier).take(MOST_ADDRESSES).cloned().collect(), last }
    }
}

/// The address's own hash, with a number added if the endpoint that once replaced it still uses that id.
fn unused_id(address: &str, history: &History) -> String {
    let is_unused = |id: &String| history.seen.iter().all(|seen| seen.id != *id);
    let mut ids = std::iter::once(address.to_owned()).chain((2..).map(|count| format!("{address}_{count}")));
    ids.find(is_unused).unwrap_or_default()
}
