//! The signals that are meant for the proxy itself. `child.rs` passes the others on to a service that truetail runs.

use std::io;
use std::rc::Rc;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

use super::drain;
use super::state::State;
use crate::config::Sources;

/// What `truetail pre-stop` sends. Services have their own uses for both user signals, and nothing else sends this one.
pub const PRE_STOP: Signal = Signal::VTALARM;

pub fn listen(signal: Signal) -> io::Result<unix::Signal> {
    unix::signal(SignalKind::from_raw(signal.as_raw()))
}

pub struct Signals {
    pub interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: unix::Signal,
    pre_stop: unix::Signal,
    user_1: unix::Signal,
    runs_service: bool,
}

impl Signals {
    pub fn listen(runs_service: bool) -> io::Result<Self> {
        // A log that meets a limit on file sizes must get an error, and not end the process. A handler stays for good,
        // and unlike an ignored signal it is not inherited by the service.
        drop(listen(Signal::XFSZ)?);
        Ok(Signals {
            interrupt: listen(Signal::INT)?,
            terminate: listen(Signal::TERM)?,
            hangup: listen(Signal::HUP)?,
            pre_stop: listen(PRE_STOP)?,
            user_1: listen(Signal::USR1)?,
            runs_service,
        })
    }

    /// Acts on each signal, until one comes that stops the proxy.
    pub async fn until_stop(&mut self, state: &Rc<State>, sources: &Sources) -> Signal {
        loop {
            tokio::select! {
                _ = self.hangup.recv() => state.reload(sources),
                _ = self.pre_stop.recv() => drain::leave(state),
                _ = self.user_1.recv(), if !self.runs_service => drain::leave(state),
                _ = self.terminate.recv() => return Signal::TERM,
                _ = self.interrupt.recv() => return Signal::INT,
            }
        }
    }
}
