//! Accepting connections, and finding each request's route.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ALLOW, CONNECTION, EXPECT};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use midcall_core::request::{header_value, url::decode};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::{sleep, timeout};

use super::route::Route;
use super::{ApiError, App, Handled, Reply, Request, request, routes};
use crate::options::Fatal;

/// How long a client may take to send a request's head, stay idle between requests, or leave a response unread.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD: usize = 64 << 10;
const BACKLOG: u32 = 8192;

/// An HTTP/1.1 server that is bound to its address.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
}

struct Router {
    app: Arc<App>,
    paths: matchit::Router<Vec<Route>>,
}

impl Server {
    /// Listens on `host:port`.
    pub async fn bind(address: &str) -> Result<Self, Fatal> {
        let bind = async {
            let address = tokio::net::lookup_host(address).await?.next().ok_or(std::io::ErrorKind::NotFound)?;
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            #[cfg(unix)]
            socket.set_reuseaddr(true)?;
            // Accepted sockets inherit this, which drops a client that stops reading.
            #[cfg(target_os = "linux")]
            socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(CLIENT_TIMEOUT))?;
            socket.bind(address)?;
            let listener = socket.listen(BACKLOG)?;
            std::io::Result::Ok(Self { address: listener.local_addr()?, listener })
        };
        Ok(bind.await.map_err(|error| format!("cannot listen on {address}: {error}"))?)
    }

    /// The address that it listens on, with the port that it was given.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves the API until `stopped` is done, so that `/readyz` can say that the node is stopping.
    pub async fn run<T>(self, app: App, stopped: impl Future<Output = T>) -> T {
        let router = Arc::new(Router::new(app));
        self.serve(move |request| router.clone().answer(request), stopped).await
    }

    /// Serves any handler until `stopped` is done. An error from `answer` closes the connection.
    pub async fn serve<T, F, E>(
        self,
        answer: impl Fn(http::Request<Incoming>) -> F + Clone + Send + 'static,
        stopped: impl Future<Output = T>,
    ) -> T
    where
        F: Future<Output = Result<Reply, E>> + Send + 'static,
        E: Into<Fatal> + 'static,
    {
        let connections = GracefulShutdown::new();
        let mut stopped = pin!(stopped);
        let mut http = http1::Builder::new();
        // One plain write is cheaper for the kernel than a gathered one, by more than the copy costs.
        http.timer(TokioTimer::new()).header_read_timeout(CLIENT_TIMEOUT).max_buf_size(MAX_HEAD).writev(false);
        let ending = loop {
            let accepted = tokio::select! {
                ending = &mut stopped => break ending,
                accepted = self.listener.accept() => accepted,
            };
            let stream = match accepted {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            let service = service_fn(answer.clone());
            tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(stream), service)));
        };
        drop(self.listener);
        let _ = timeout(Duration::from_secs(1), connections.shutdown()).await;
        ending
    }
}

impl Router {
    fn new(app: App) -> Self {
        let mut by_path = std::collections::BTreeMap::<_, Vec<_>>::new();
        for route in routes::all() {
            by_path.entry(route.path).or_default().push(route);
        }
        let mut paths = matchit::Router::new();
        for (path, routes) in by_path {
            paths.insert(path, routes).expect("no two paths clash");
        }
        Self { app: Arc::new(app), paths }
    }

    async fn answer(self: Arc<Self>, request: http::Request<Incoming>) -> Result<Reply, Infallible> {
        let (head, mut body) = request.into_parts();
        // Reading would invite a client that is waiting for `100 Continue` to send.
        let is_waiting = head.headers.contains_key(EXPECT);
        let mut reply = self.dispatch(head, &mut body).await.unwrap_or_else(|error| {
            self.app.metrics.count_refusal(error.code);
            error.reply()
        });
        if reply.status().as_u16() >= 400 {
            let is_reusable = if is_waiting { false } else { Box::pin(request::discard(body)).await };
            if !is_reusable {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
        }
        Ok(reply)
    }

    async fn dispatch(&self, head: Parts, body: &mut Incoming) -> Handled {
        let found = self
            .paths
            .at(head.uri.path())
            .map_err(|_| ApiError::new(StatusCode::NOT_FOUND, "not_found", "there is no such route"))?;
        let routes = found.value;
        let id = found.params.iter().next().map(|(_, id)| decode(id)).unwrap_or_default();
        let method = if head.method == Method::HEAD { &Method::GET } else { &head.method };
        let Some(route) = routes.iter().find(|route| route.method == method) else {
            let allowed = routes.iter().map(|route| route.method.as_str()).collect::<Vec<_>>().join(", ");
            let message = format!("this route takes {allowed}");
            let mut reply = ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message).reply();
            reply.headers_mut().insert(ALLOW, header_value(&allowed));
            return Ok(reply);
        };
        let request = Request::admit(self.app.clone(), route, id, head, body).await?;
        (route.handler)(request).await
    }
}
