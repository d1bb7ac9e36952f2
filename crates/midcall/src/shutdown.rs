//! Knowing when a long-running command should stop.

/// Ends at SIGTERM or Ctrl-C. It listens from now on, so that a signal during start-up is a clean stop too.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let signalled = {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        }
    };
    #[cfg(not(unix))]
    let signalled = async { drop(tokio::signal::ctrl_c().await) };
    Ok(signalled)
}

/// Ends when standard input closes, as it does when the parent process dies.
pub async fn stdin_closed() {
    let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await;
}
