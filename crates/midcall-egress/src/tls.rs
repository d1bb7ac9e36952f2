//! Which certificates are trusted, and which are presented.

use std::sync::{Arc, OnceLock};

use midcall_core::credential::Tls;
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

/// Why a certificate or a key cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TlsError {
    #[error("no usable PEM certificate was found")]
    Certificate,
    #[error("no usable PEM private key was found")]
    Key,
    #[error("{0}")]
    Refused(#[from] rustls::Error),
}

/// The system's roots and the operator's.
#[derive(Default)]
pub struct Roots {
    extra: Vec<CertificateDer<'static>>,
    /// Read on first use, since it takes a good part of the start-up time.
    all: OnceLock<Arc<RootCertStore>>,
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or(TlsError::Certificate)
}

fn store(pem: &str) -> Result<RootCertStore, TlsError> {
    let mut store = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|certificate| store.add(certificate))?;
    Ok(store)
}

impl Roots {
    /// The system's roots, and those in this PEM text.
    pub fn with(pem: &str) -> Result<Self, TlsError> {
        store(pem)?;
        Ok(Self { extra: certificates(pem)?, all: OnceLock::new() })
    }

    fn all(&self) -> Arc<RootCertStore> {
        let load = || {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(
                rustls_native_certs::load_native_certs().certs.into_iter().chain(self.extra.clone()),
            );
            Arc::new(store)
        };
        self.all.get_or_init(load).clone()
    }
}

/// `roots` is called only if the tool has no `ca` of its own.
fn config(tls: Option<&Tls>, roots: impl FnOnce() -> Arc<RootCertStore>) -> Result<ClientConfig, TlsError> {
    let roots = tls.and_then(|tls| tls.ca.as_deref()).map(store).transpose()?.map_or_else(roots, Arc::new);
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in seconds with only a C compiler"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let mut config = match tls.and_then(|tls| tls.identity.as_ref()) {
        Some((chain, key)) => builder.with_client_auth_cert(
            certificates(chain)?,
            PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| TlsError::Key)?,
        )?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config.resumption = Resumption::in_memory_sessions(32);
    Ok(config)
}

/// Each pool has its own, so that sessions are resumed but never across tenants or identities.
pub fn pool_config(tls: Option<&Tls>, roots: &Roots) -> Result<Arc<ClientConfig>, TlsError> {
    config(tls, || roots.all()).map(Arc::new)
}

/// Whether a tool's certificates and key can be used.
pub fn check_tls(tls: &Tls) -> Result<(), TlsError> {
    config(Some(tls), || Arc::new(RootCertStore::empty())).map(drop)
}
