//! Connecting through an HTTP proxy. The tunnel is asked for the address that passed the check, never for the name.

use std::io;
use std::str::FromStr;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use midcall_core::address::{Origin, Permitted};
use midcall_core::credential;
use midcall_core::request::{header_value, url::decode};
use tokio::net::TcpStream;
use tower_service::Service;
use url::Url;

use crate::network::Stream;

/// A proxy that takes CONNECT, written `http://[user:password@]host:port`.
#[derive(Clone, Debug)]
pub struct Proxy {
    address: String,
    authorization: Option<HeaderValue>,
}

/// Text that is not a [`Proxy`].
#[derive(Debug, thiserror::Error)]
#[error("a proxy is written http://[user:password@]host:port")]
pub struct BadProxy;

impl FromStr for Proxy {
    type Err = BadProxy;

    fn from_str(text: &str) -> Result<Self, BadProxy> {
        let mut url = Url::parse(text).map_err(|_| BadProxy)?;
        let credentials =
            (!url.username().is_empty()).then(|| (decode(url.username()), decode(url.password().unwrap_or_default())));
        url.set_username("").and(url.set_password(None)).map_err(|()| BadProxy)?;
        let origin = Origin::of(&url).ok().filter(|origin| !origin.https).ok_or(BadProxy)?;
        let mut authorization = credentials.map(|(user, password)| header_value(&credential::basic(&user, &password)));
        if let Some(value) = &mut authorization {
            value.set_sensitive(true);
        }
        Ok(Self { address: format!("{}:{}", origin.host, origin.port), authorization })
    }
}

impl Proxy {
    pub(crate) async fn tunnel(&self, to: Permitted) -> io::Result<Box<dyn Stream>> {
        let mut tunnel = Tunnel::new(Uri::default(), ToProxy(self.address.clone()));
        if let Some(authorization) = &self.authorization {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        let to = format!("http://{}", to.address()).parse().map_err(io::Error::other)?;
        Ok(Box::new(tunnel.call(to).await.map_err(io::Error::other)?.into_inner()))
    }
}

/// Opens the TCP stream to the proxy at this address.
#[derive(Clone)]
struct ToProxy(String);

impl Service<Uri> for ToProxy {
    type Response = TokioIo<TcpStream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let address = self.0.clone();
        Box::pin(async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(TokioIo::new(stream))
        })
    }
}
