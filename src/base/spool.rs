//! Writes lines on a thread of its own, so that a blocked log never blocks traffic.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Lines beyond this many waiting bytes are dropped, and counted.
const CAPACITY: usize = 4 << 20;
/// Lets lines gather, so that a busy log wakes its thread a hundred times a second and not for each line.
const GATHER: Duration = Duration::from_millis(10);
/// A pipe takes a write of up to this size whole, so two logs on one pipe do not interleave within a line.
const PIPE_BUF: usize = 4096;

pub type Sink = Box<dyn Write + Send>;

#[derive(Default)]
struct Pending {
    lines: Vec<u8>,
    next_sink: Option<Sink>,
    writing: bool,
}

#[derive(Default)]
pub struct Spool {
    pending: Mutex<Pending>,
    changed: Condvar,
    dropped: AtomicU64,
}

impl Spool {
    pub fn start(name: &str, sink: Sink) -> io::Result<Arc<Self>> {
        let spool = Arc::new(Spool::default());
        let writer = spool.clone();
        std::thread::Builder::new().name(name.to_owned()).spawn(move || writer.run(sink))?;
        Ok(spool)
    }

    /// `line` ends with its newline.
    pub fn push(&self, line: &[u8]) {
        let mut pending = self.pending.lock();
        if pending.lines.len() + line.len() > CAPACITY {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        pending.lines.extend_from_slice(line);
        if !std::mem::replace(&mut pending.writing, true) {
            self.changed.notify_all();
        }
    }

    /// Later lines go there.
    pub fn redirect(&self, sink: Sink) {
        self.pending.lock().next_sink = Some(sink);
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    /// Waits until all is written, but not for ever.
    pub fn flush(&self, timeout: Duration) {
        self.changed.wait_while_for(&mut self.pending.lock(), |pending| pending.writing, timeout);
    }

    fn run(&self, mut sink: Sink) {
        loop {
            self.changed.wait_while(&mut self.pending.lock(), |pending| !pending.writing);
            std::thread::sleep(GATHER);
            let (lines, next_sink) = {
                let mut pending = self.pending.lock();
                (std::mem::take(&mut pending.lines), pending.next_sink.take())
            };
            sink = next_sink.unwrap_or(sink);
            let mut writer = BufWriter::with_capacity(PIPE_BUF, &mut sink);
            let each_line = || lines.split_inclusive(|byte| *byte == b'\n');
            if each_line().try_for_each(|line| writer.write_all(line)).and_then(|()| writer.flush()).is_err()
            {
                self.dropped.fetch_add(each_line().count() as u64, Ordering::Relaxed);
            }
            let mut pending = self.pending.lock();
            pending.writing = !pending.lines.is_empty();
            self.changed.notify_all();
        }
    }
}

/// tracing writes each event with one call.
impl Write for &Spool {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_blocked_sink_costs_lines_and_they_are_counted() {
        let (mut reader, writer) = io::pipe().unwrap();
        let spool = Spool::start("test", Box::new(writer)).unwrap();
        let line = [&[b'x'; 1023][..], b"\n"].concat();
        (0..20_000).for_each(|_| spool.push(&line));
        let kept = 20_000 - spool.dropped() as usize;
        assert!((4096..=8400).contains(&kept), "{kept}");
        let mut written = vec![0; kept * line.len()];
        reader.read_exact(&mut written).unwrap();
        assert!(written.chunks(line.len()).all(|each| each == line));
    }
}
