//! What only the operator may do.

use midcall_core::address::Allow;
use midcall_core::call::check_label;
use midcall_core::id::Id;
use midcall_core::rate::Limits;
use midcall_store::{KeyScope, Page, Paging, TenantProfile, TenantRecord};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::{Engine, Error, Result, Tenant, access};

/// A tenant to make.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTenant {
    /// For people to know it by.
    pub name: String,
    /// A UUID. Generated if absent.
    #[schemars(extend("format" = "uuid"))]
    pub id: Option<String>,
}

/// What to change of a tenant. What is absent stays.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TenantPatch {
    /// For people to know it by.
    pub name: Option<String>,
    /// A suspended tenant's keys and tokens are refused, and its look-ups, `call_end` tools and notices wait.
    pub suspended: Option<bool>,
    /// Its limits on each node.
    pub limits: Option<LimitsPatch>,
    /// Private addresses that it may reach, written as for `--allow`.
    pub allow: Option<Vec<String>>,
}

/// A limit that is left out stays, and null lifts one.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LimitsPatch {
    /// Invocations a second.
    #[serde(deserialize_with = "present")]
    pub per_second: Option<Option<std::num::NonZeroU32>>,
    /// Invocations at once.
    #[serde(deserialize_with = "present")]
    pub in_flight: Option<Option<std::num::NonZeroU32>>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

fn canonical(id: &str) -> Option<String> {
    id.parse::<uuid::Uuid>().ok().map(|id| id.to_string())
}

impl Engine {
    /// Makes a tenant. Gives its first key too, unless this repeats the request that made it.
    pub async fn create_tenant(&self, new: NewTenant) -> Result<(TenantRecord, Option<String>)> {
        check_label("name", Some(&new.name))?;
        let id = match new.id {
            Some(id) => canonical(&id).ok_or_else(|| Error::Invalid("`id` must be a UUID".into()))?,
            None => crate::random_uuid().to_string(),
        };
        let key: Id = self.store().new_id();
        let profile = TenantProfile { name: new.name, limits: Limits::FOR_NEW_TENANTS, ..TenantProfile::default() };
        let record = TenantRecord { key, id, created_at: key.time(), default: false, profile };
        let issued = access::issue(self.store(), key, KeyScope::Manage);
        if self.store().create_tenant(record.clone(), issued.record).await? {
            return Ok((record, Some(issued.api_key)));
        }
        match self.store().find_tenant(Some(record.id)).await? {
            Some(existing) if existing.profile.name == record.profile.name => Ok((existing, None)),
            _ => Err(Error::Exists("a tenant with this id and another name".into())),
        }
    }

    /// Every tenant, newest first.
    pub async fn tenants(&self, paging: Paging) -> Result<Page<TenantRecord>> {
        Ok(self.store().tenants(paging).await?)
    }

    /// The tenant with this id.
    pub async fn tenant(&self, id: &str) -> Result<Tenant> {
        let found = self.store().find_tenant(Some(canonical(id).unwrap_or_default())).await?;
        self.tenant_by_key(found.ok_or(Error::NotFound("tenant"))?.key).await?.ok_or(Error::NotFound("tenant"))
    }
}

impl Tenant {
    /// Its id, name and limits.
    pub async fn record(&self) -> Result<TenantRecord> {
        Ok(self.snapshot().await?.record.clone())
    }

    /// Renames, suspends or limits it.
    pub async fn change_profile(&self, patch: TenantPatch) -> Result<TenantRecord> {
        check_label("name", patch.name.as_deref())?;
        for allow in patch.allow.iter().flatten() {
            allow.parse::<Allow>().map_err(|error| Error::Invalid(error.to_string()))?;
        }
        let change = move |profile: &mut TenantProfile| {
            let old = std::mem::take(profile);
            let limits = patch.limits.unwrap_or_default();
            let limit = |new: Option<Option<std::num::NonZeroU32>>, old| new.map_or(old, |new| new.map(u32::from));
            *profile = TenantProfile {
                name: patch.name.unwrap_or(old.name),
                suspended: patch.suspended.unwrap_or(old.suspended),
                limits: Limits {
                    per_second: limit(limits.per_second, old.limits.per_second),
                    in_flight: limit(limits.in_flight, old.limits.in_flight),
                },
                allow: patch.allow.unwrap_or(old.allow),
            };
        };
        self.scope().change_profile(change).await?.ok_or(Error::NotFound("tenant"))
    }

    /// Erases the tenant and all that it owns.
    pub async fn delete(&self) -> Result<()> {
        if self.record().await?.default {
            return Err(Error::ReadOnly("the default tenant cannot be deleted".into()));
        }
        self.scope().delete_tenant().await?;
        // Loading it now finds it gone, which lets go of its tools and connections.
        self.snapshot().await.map_or(Ok(()), |_| Err(Error::Exists("the tenant".into())))
    }
}
