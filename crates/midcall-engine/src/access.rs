//! Keys and tokens. Both name their tenant, so checking one needs only that tenant's snapshot.

use midcall_core::id::{Id, KeyId};
use midcall_store::{ApiKey, KeyScope, OPERATOR, OldKeys, Page, Paging, Store};
use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::store_timeout::with_store_timeout;
use crate::{Call, Engine, Error, Result, Tenant};

const SHORTEST_KEY: usize = 16;
const MOST_KEYS: usize = 100;

/// Whom a key or a token stands for.
pub enum Principal {
    /// Whoever runs the gateway.
    Operator,
    /// A tenant, with what its key may do.
    Key(Tenant, KeyScope),
    /// One call of a tenant's.
    Token(CallToken),
}

/// A token that has been checked.
pub struct CallToken {
    /// The tenant whose call it is for.
    pub tenant: Tenant,
    call: Id,
}

impl CallToken {
    /// A handle that finds nothing unless `id` is the token's own call.
    pub fn call(&self, id: &str) -> Call {
        self.tenant.call(id).restricted_to(self.call)
    }
}

/// A key that has just been made. Only its hash is stored.
#[derive(Serialize, JsonSchema)]
pub struct IssuedKey {
    /// What lists show of it.
    #[serde(flatten)]
    pub record: ApiKey,
    /// Shown this once.
    pub api_key: String,
}

/// Keys that were made at this start. They are stored only as hashes, so this is the one chance to show them.
pub struct GeneratedKeys {
    /// The default tenant's.
    pub api_key: Option<String>,
    /// The operator's.
    pub admin_key: Option<String>,
}

/// Hashes of the keys that this node was started with.
pub(crate) struct GivenKeys {
    default: Option<Hash>,
    operator: Vec<Vec<u8>>,
}

type Hash = [u8; 32];

/// Keys are long and random, so a fast hash is enough, and comparing hashes gives nothing away by its timing.
fn hash(key: &str) -> Hash {
    Sha256::digest(key).into()
}

/// Makes a key for the tenant, and stores nothing.
pub(crate) fn issue(store: &Store, tenant: Id, scope: KeyScope) -> IssuedKey {
    let id: KeyId = store.new_id();
    let api_key = format!("mck_{tenant}_{}", hex::encode(rand::random::<[u8; 20]>()));
    IssuedKey { record: ApiKey { id, scope, created_at: id.time(), hash: hash(&api_key).into() }, api_key }
}

impl Engine {
    /// Sets the default tenant's key and the operator's. One that is not given is generated at first start, and is
    /// revoked by giving one at a later start.
    pub async fn enable_keys(&self, api_key: Option<&str>, admin_key: Option<&str>) -> Result<GeneratedKeys> {
        let is_usable = |key: &str| key.len() >= SHORTEST_KEY && key.bytes().all(|byte| byte.is_ascii_graphic());
        let are_usable = api_key.into_iter().chain(admin_key).all(is_usable);
        let are_same = api_key.is_some() && api_key == admin_key;
        if !are_usable || are_same {
            return Err(Error::Invalid(format!(
                "MIDCALL_API_KEY and MIDCALL_ADMIN_KEY must differ, and have {SHORTEST_KEY} or more characters with \
                    no spaces"
            )));
        }
        let generate = async |owner: Id, given: Option<&str>| {
            let issued = given.is_none().then(|| issue(self.store(), owner, KeyScope::Manage));
            let record = issued.as_ref().map(|issued| issued.record.clone());
            let is_first = self.store().scope(owner).set_initial_key(record).await?;
            Ok::<_, Error>(issued.filter(|_| is_first).map(|issued| issued.api_key))
        };
        let generated = GeneratedKeys {
            api_key: generate(self.default_tenant().key(), api_key).await?,
            admin_key: generate(OPERATOR, admin_key).await?,
        };
        let stored = self.store().scope(OPERATOR).keys().await?.into_iter().map(|key| key.hash);
        let _ = self.given_keys().set(GivenKeys {
            default: api_key.map(hash),
            operator: stored.chain(admin_key.map(|key| hash(key).into())).collect(),
        });
        Ok(generated)
    }

    /// Finds whom a key or a token stands for.
    pub async fn authenticate(&self, bearer: &str) -> Result<Principal> {
        let given = self.given_keys().get();
        let digest = hash(bearer);
        if given.is_some_and(|given| given.operator.iter().any(|known| *known == digest)) {
            return Ok(Principal::Operator);
        }
        let is_default = given.is_some_and(|given| given.default == Some(digest));
        let mut parts = bearer.split('_');
        let prefix = parts.next();
        let tenant = parts.next().and_then(|tenant| tenant.parse().ok());
        let tenant = match tenant {
            _ if is_default => self.default_tenant(),
            Some(key) => Box::pin(self.tenant_by_key(key)).await?.ok_or(Error::Unauthenticated)?,
            None => return Err(Error::Unauthenticated),
        };
        let snapshot = tenant.snapshot().await.map_err(|error| error.not_found_as(Error::Unauthenticated))?;
        let principal = match prefix {
            _ if is_default => Some(Principal::Key(tenant, KeyScope::Manage)),
            Some("mct") => {
                let call = parts
                    .next()
                    .and_then(|call| call.parse().ok())
                    .filter(|call| hash(&tenant.token_for(*call)) == digest);
                call.map(|call| Principal::Token(CallToken { tenant, call }))
            }
            _ => {
                let scope_in = |keys: &[ApiKey]| keys.iter().find(|key| key.hash == digest).map(|key| key.scope);
                let scope = match scope_in(&snapshot.keys) {
                    // A key that another node has just made can be here before the signal about it.
                    None if self.store().is_clustered() => {
                        scope_in(&Box::pin(with_store_timeout(tenant.scope().keys())).await?)
                    }
                    known => known,
                };
                scope.map(|scope| Principal::Key(tenant, scope))
            }
        };
        match principal {
            Some(_) if snapshot.record.profile.suspended => Err(Error::Suspended),
            principal => principal.ok_or(Error::Unauthenticated),
        }
    }
}

impl Tenant {
    /// The call's token. It is derived, so any node can check it and a retried start gives the same one.
    pub(crate) fn token_for(&self, call: Id) -> String {
        let named = format!("mct_{}_{call}_", self.key());
        let proof = self.store().digest_for_call(call, &[b"token", named.as_bytes()]);
        named + &hex::encode(&proof[..20])
    }

    /// Its stored keys, without their text.
    pub async fn keys(&self, paging: Paging) -> Result<Page<ApiKey>> {
        Ok(paging.of(self.scope().keys().await?.into_iter().map(|key| (Id(key.id.0), key))))
    }

    /// Makes a key, of which a tenant has at most 100.
    pub async fn create_key(&self, scope: KeyScope) -> Result<IssuedKey> {
        if self.snapshot().await?.keys.len() >= MOST_KEYS {
            return Err(Error::Invalid(format!("a tenant has at most {MOST_KEYS} keys")));
        }
        self.add_key(scope, OldKeys::Keep).await
    }

    /// Revokes every stored `manage` key, and gives a new one.
    pub async fn reissue_key(&self) -> Result<IssuedKey> {
        self.add_key(KeyScope::Manage, OldKeys::Revoke).await
    }

    async fn add_key(&self, scope: KeyScope, old_keys: OldKeys) -> Result<IssuedKey> {
        let issued = issue(self.store(), self.key(), scope);
        self.scope().add_key(issued.record.clone(), old_keys).await?;
        Ok(issued)
    }

    /// Revokes a key, on every node.
    pub async fn delete_key(&self, id: KeyId) -> Result<()> {
        self.scope().delete_key(id).await?.then_some(()).ok_or(Error::NotFound("key"))
    }
}
