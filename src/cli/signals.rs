//! Ctrl-C and SIGTERM: the first asks for a clean stop, and the second exits at once.

use tokio_util::sync::CancellationToken;

use super::exit::{Exit, Stop};
use super::terminal::note;

/// The token is cancelled by the first signal.
pub fn on_interrupt() -> Result<CancellationToken, Stop> {
    let mut signals = Signals::listen()
        .map_err(|error| Stop::usage(format!("cannot listen for signals: {error}")))?;
    let interrupted = CancellationToken::new();
    let trigger = interrupted.clone();
    tokio::spawn(async move {
        signals.next().await;
        note("stopping: calls in flight may finish; interrupt again to exit at once");
        trigger.cancel();
        signals.next().await;
        std::process::exit(Exit::Interrupted as i32);
    });
    Ok(interrupted)
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
