//! The thread that reads the service's outgoing sockets. A worker never waits for it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tracing::info;

use super::service_watch::socket_of;
use crate::base::time::Nanos;
use crate::measure::dependencies::{History, Pace, Survey, Tracker};
use crate::proxy::ProxyState;
use crate::sys::clock;
use crate::sys::host::{Outgoing, ServiceSocket};

/// Where the sockets cannot be read, that is tried again after this long.
const RETRY_AFTER: Duration = Duration::from_secs(10);

struct DependencyWatch {
    proxy: Arc<ProxyState>,
    history: Arc<Mutex<History>>,
    own_ports: [u16; 2],
    outgoing: Outgoing,
    tracker: Tracker,
    pace: Pace,
}

/// `own_ports` are the traffic port and the admin port.
pub fn start(proxy: Arc<ProxyState>, history: Arc<Mutex<History>>, own_ports: [u16; 2]) -> Result<()> {
    let watch = DependencyWatch {
        proxy,
        history,
        own_ports,
        outgoing: Outgoing::default(),
        tracker: Tracker::default(),
        pace: Pace::default(),
    };
    std::thread::Builder::new().name("dependencies".to_owned()).spawn(|| watch.run())?;
    Ok(())
}

impl DependencyWatch {
    fn run(mut self) {
        let mut has_told = false;
        let mut used = clock::thread_cpu_time();
        loop {
            let pause = match self.round(&mut used) {
                // The pauses are random, so that no rhythm of the service's can hide between them.
                Ok(()) => Duration::from_nanos(fastrand::u64(..2 * self.pace.pause(clock::now()))),
                Err(error) => {
                    let cause = format!("{error:#}");
                    if !std::mem::replace(&mut has_told, true) {
                        info!(cause, "the service's dependencies cannot be seen");
                    }
                    self.history.lock().unseen = Some(cause);
                    self.pace = Pace::default();
                    RETRY_AFTER
                }
            };
            std::thread::sleep(pause);
        }
    }

    /// `used` is this thread's CPU time at the end of the last round, so that waking up is counted too.
    fn round(&mut self, used: &mut Nanos) -> Result<()> {
        // A survey takes a while, so it comes before the moment that the readings are dated by.
        let survey = self.pace.is_survey_due(clock::now()).then(|| self.survey()).transpose()?;
        let now = clock::now();
        let work = self.proxy.records.ledger.lock().take_service_work(now);
        if self.tracker.begin_round(now, work) {
            self.pace.note_requests(now);
        }
        let may_read = self.pace.may_read(now);
        let sockets = match survey {
            Some(_) => self.outgoing.all(),
            None if may_read => self.tracker.due(),
            None => Vec::new(),
        };
        let readings = self.outgoing.read(&sockets)?;
        let mut history = self.history.lock();
        history.unseen = None;
        self.tracker.end_round(&readings, survey.as_ref(), &mut history);
        drop(history);

        let cost = clock::thread_cpu_time().saturating_sub(std::mem::replace(used, clock::thread_cpu_time()));
        match survey {
            Some(_) => self.pace.note_survey(now, cost),
            None if may_read => self.pace.note_round(now, cost),
            None => {}
        }
        Ok(())
    }

    fn survey(&mut self) -> Result<Survey> {
        let service = socket_of(&self.proxy.service);
        let mut ports = self.own_ports.to_vec();
        if let ServiceSocket::Tcp(addresses) = &service {
            ports.extend(addresses.iter().map(|address| address.port()));
        }
        self.outgoing.survey(&service, &ports)
    }
}
