//! Servers on loopback, and a certificate authority of our own.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method};
use http_body_util::{BodyExt, Full};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use midcall_core::address::Origin;
use midcall_egress::{
    Answer, Client, Destination, Egress, Network, Options, Outgoing, SendError, Setup, Stream, System,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// Real sockets, with every name at 127.0.0.1.
struct Loopback(System);

impl Network for Loopback {
    fn resolve<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(async { Ok(vec![Ipv4Addr::LOCALHOST.into()]) })
    }

    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        self.0.dial(address)
    }
}

pub fn egress(options: Options) -> Arc<Egress> {
    Egress::new(Options { network: Some(Arc::new(Loopback(System::default()))), ..options }).unwrap()
}

pub fn client(options: Options) -> Client {
    egress(options).client(vec!["127.0.0.1".parse().unwrap()])
}

pub fn destination(url: &str) -> Destination {
    Destination { origin: Arc::new(Origin::of(&url.parse().unwrap()).unwrap()), tls: None }
}

/// Gives each connection to `serve`, with its number from 0.
pub async fn listen<F>(scheme: &str, serve: impl Fn(TcpStream, usize) -> F + Send + 'static) -> Destination
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        for number in 0.. {
            let (stream, _) = listener.accept().await.unwrap();
            stream.set_nodelay(true).unwrap();
            tokio::spawn(serve(stream, number));
        }
    });
    destination(&format!("{scheme}://api.test:{port}"))
}

/// Answers each request with the `label`, and its version, host, target and body.
pub async fn echo(stream: impl Stream + 'static, multiplexed: bool, label: impl ToString) {
    let label = label.to_string();
    let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let label = label.clone();
        async move {
            let (head, body) = request.into_parts();
            let host =
                head.uri.host().unwrap_or_else(|| head.headers["host"].to_str().unwrap().split(':').next().unwrap());
            let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
            let text = format!("{label} {:?} {host} {} {body}", head.version, head.uri.path_and_query().unwrap());
            Ok::<_, Infallible>(http::Response::new(Full::new(Bytes::from(text))))
        }
    });
    let stream = TokioIo::new(stream);
    // A client may hang up at any time.
    let _ = if multiplexed {
        http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
    } else {
        http1::Builder::new().serve_connection(stream, service).await
    };
}

/// Reads through the first `end`.
pub async fn read_through(stream: &mut (impl AsyncRead + Unpin), end: &str) -> io::Result<String> {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(stream.read_u8().await?.into());
    }
    Ok(text)
}

/// The body of [`post`].
pub const BODY: &str = "ping";

pub fn post() -> Outgoing {
    Outgoing { method: Method::POST, target: "/a?b".into(), headers: HeaderMap::new(), body: BODY.into() }
}

pub async fn send(client: &Client, to: &Destination) -> Result<Answer, SendError> {
    client.connect(to, &mut Setup::default()).await.unwrap().send(post()).await
}

/// The answer's text, or the cause of the failure.
pub async fn fetch(client: &Client, to: &Destination) -> Result<String, String> {
    let response = client.fetch(to, post()).await?.read().await.unwrap();
    Ok(String::from_utf8(response.body.into()).unwrap())
}

/// The label of the [`echo`] that answered.
pub async fn label(client: &Client, to: &Destination) -> String {
    fetch(client, to).await.unwrap().split(' ').next().unwrap().into()
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A client whose operator trusts this authority.
    pub fn client(&self) -> Client {
        client(Options { extra_roots: Some(self.pem()), ..Options::default() })
    }

    /// A certificate and its key, as PEM.
    pub fn issue(&self, name: &str) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        (certificate.pem(), key.serialize_pem())
    }

    /// For `api.test`. With `clients`, it demands a certificate from that authority.
    pub fn acceptor(&self, protocol: &str, clients: Option<&Self>) -> TlsAcceptor {
        #[expect(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |clients| {
            let mut roots = RootCertStore::empty();
            roots.add(clients.0.der().clone()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        });
        let (certificate, key) = self.issue("api.test");
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap())
            .unwrap();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}

/// An [`echo`] over TLS, labelled with the connection's number and kind of handshake.
pub async fn https(acceptor: TlsAcceptor) -> Destination {
    listen("https", move |stream, number| {
        let accepting = acceptor.accept(stream);
        async move {
            let Ok(stream) = accepting.await else { return };
            let session = stream.get_ref().1;
            let label = format!("{number}:{:?}", session.handshake_kind().unwrap());
            let multiplexed = session.alpn_protocol() == Some(b"h2");
            echo(stream, multiplexed, label).await;
        }
    })
    .await
}
