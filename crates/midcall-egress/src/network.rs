//! Names and sockets, behind a trait so that tests can stand in for both.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;

use futures_util::future::BoxFuture;
use hickory_resolver::TokioResolver;
use hickory_resolver::config::LookupIpStrategy;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub trait Network: Send + Sync {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>>;
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>>;
}

/// The machine's own. Its resolver is asynchronous, so one tenant's slow name server ties up no thread.
#[derive(Default)]
pub struct System {
    resolver: OnceLock<Result<TokioResolver, String>>,
}

impl Network for System {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        let resolver = self.resolver.get_or_init(|| {
            let mut builder = TokioResolver::builder_tokio().map_err(|error| error.to_string())?;
            builder.options_mut().ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
            builder.build().map_err(|error| error.to_string())
        });
        Box::pin(async move {
            let resolver = resolver.as_ref().map_err(|error| io::Error::other(error.clone()))?;
            // The resolver's own messages repeat the name, which may have come from the environment.
            let found = resolver.lookup_ip(name).await.map_err(|error| {
                io::Error::other(if error.is_no_records_found() {
                    "no such host"
                } else {
                    "the name server gave no answer"
                })
            })?;
            Ok(found.iter().collect())
        })
    }

    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as Box<dyn Stream>)
        })
    }
}
