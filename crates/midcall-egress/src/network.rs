//! Names and sockets, behind a trait so that tests can stand in for both.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;

use futures_util::future::BoxFuture;
use hickory_resolver::config::LookupIpStrategy;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, TokioResolver};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

/// The bytes of one connection, in both directions.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Resolves names and opens sockets.
pub trait Network: Send + Sync {
    /// A host's addresses, not yet checked.
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>>;
    /// Opens a TCP stream to an address that has passed the check.
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>>;
}

/// The machine's own network. Its resolver is asynchronous, so one tenant's slow name server ties up no thread.
#[derive(Default)]
pub struct System {
    hosts: OnceLock<Hosts>,
    resolver: OnceLock<Result<TokioResolver, String>>,
}

impl System {
    /// The resolver reads the hosts file too, but still asks the name server for each family that the file lacks.
    fn in_hosts_file(&self, name: &str) -> Vec<IpAddr> {
        let hosts = self.hosts.get_or_init(|| Hosts::from_system().unwrap_or_default());
        let Ok(name) = Name::from_utf8(name) else { return Vec::new() };
        let mut addresses = Vec::new();
        for family in [RecordType::A, RecordType::AAAA] {
            if let Some(found) = hosts.lookup_static_host(&Query::query(name.clone(), family)) {
                addresses.extend(found.answers().iter().filter_map(|record| record.data.ip_addr()));
            }
        }
        addresses
    }
}

impl Network for System {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        let listed = self.in_hosts_file(name);
        if !listed.is_empty() {
            return Box::pin(async { Ok(listed) });
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_name_in_the_hosts_file_needs_no_name_server() {
        let mut hosts = Hosts::default();
        hosts.read_hosts_conf(&b"127.0.0.2 diary.test\n::1 both.test\n127.0.0.3 both.test\n"[..]).unwrap();
        let system = System { hosts: hosts.into(), resolver: Err("no name server".to_owned()).into() };
        let resolve = async |name| format!("{:?}", system.resolve(name).await.map_err(|error| error.to_string()));
        assert_eq!(resolve("Diary.test").await, "Ok([127.0.0.2])");
        assert_eq!(resolve("both.test").await, "Ok([127.0.0.3, ::1])");
        assert_eq!(resolve("other.test").await, r#"Err("no name server")"#);
    }
}
