//! How a request's time and its end reach the ledger and the logs.
//!
//! A [`Stopwatch`] times one request. When it is dropped it makes one `CompletedRequest`, which the worker's
//! [`Recorder`] gives to the journal, the access log and the failure log.

mod access_log;
mod completed;
mod connection;
mod failure_log;
mod head;
mod journal;
mod pace;
mod recorder;
mod stopwatch;
mod streaming;
mod waits;

pub use connection::ConnectionRecorder;
pub use head::RecordedHead;
pub use journal::SharedLedger;
pub use recorder::{Recorder, Records};
pub use stopwatch::{Start, Stopwatch};
pub use waits::{ClientWatcher, Waits};
