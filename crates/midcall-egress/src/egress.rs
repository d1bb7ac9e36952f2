//! The process's way out: what it may reach, through what, and whom it trusts.

use std::sync::Arc;

use midcall_core::address::{Allow, Origin};
use midcall_core::credential::Tls;

use crate::network::{Network, System};
use crate::proxy::Proxy;
use crate::tls::{Roots, TlsError};

/// What the operator says of outgoing connections.
#[derive(Clone, Default)]
pub struct Options {
    /// What every tenant may reach beyond the public internet.
    pub allow: Vec<Allow>,
    pub proxy: Option<Proxy>,
    /// PEM certificates to trust beside the system's.
    pub extra_roots: Option<String>,
    /// None: the machine's own.
    pub network: Option<Arc<dyn Network>>,
}

/// What all tenants' connections share.
pub struct Egress {
    pub(crate) allow: Vec<Allow>,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) roots: Roots,
    pub(crate) network: Arc<dyn Network>,
}

impl Egress {
    /// Fails if the extra roots are not usable.
    pub fn new(options: Options) -> Result<Arc<Self>, TlsError> {
        Ok(Arc::new(Self {
            allow: options.allow,
            proxy: options.proxy,
            roots: options.extra_roots.as_deref().map(Roots::with).transpose()?.unwrap_or_default(),
            network: options.network.unwrap_or_else(|| Arc::new(System::default())),
        }))
    }
}

/// A server, with the certificates to use for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Destination {
    pub origin: Arc<Origin>,
    pub tls: Option<Arc<Tls>>,
}
