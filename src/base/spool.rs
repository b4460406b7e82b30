//! Writes lines on a thread of its own, so that a blocked log never blocks traffic.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Lines beyond this many waiting bytes are dropped, and counted.
const CAPACITY: usize = 4 << 20;
/// Lets lines gather, so that a busy log wakes its thread a hundred times a second and not for each line.
const GATHER: Duration = Duration::from_millis(10);

/// A pipe takes this much in one piece, so that the lines of two logs on one pipe do not mix.
const PIPE_BUF: usize = 4096;

/// Where lines go. Its writer must have no buffer, or a failed write could not say what was lost.
pub struct Sink {
    pub writer: Box<dyn Write + Send>,
    /// What was last written there is only the start of a line.
    pub is_within_line: bool,
}

impl Sink {
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Sink { writer: Box::new(writer), is_within_line: false }
    }

    /// On failure, `lines` is what has not been written. A line that is torn so is ended before the next begins.
    fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        if self.is_within_line {
            self.writer.write_all(b"\n")?;
            self.is_within_line = false;
        }
        while !lines.is_empty() {
            let last_end = memchr::memrchr(b'\n', &lines[..lines.len().min(PIPE_BUF)]);
            let end = last_end.or_else(|| memchr::memchr(b'\n', lines)).map_or(lines.len(), |end| end + 1);
            match self.writer.write(&lines[..end]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    self.is_within_line = lines[count - 1] != b'\n';
                    *lines = &lines[count..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // A service that shares our output may have made it non-blocking, as Node does.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(GATHER),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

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
    /// This is `None` where there was no error, and only no room.
    cause_of_loss: Mutex<Option<String>>,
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
            self.cause_of_loss.lock().take();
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

    /// Why lines were last lost.
    pub fn cause_of_loss(&self) -> String {
        self.cause_of_loss
            .lock()
            .clone()
            .unwrap_or_else(|| "it is written more slowly than lines come".to_owned())
    }

    fn lose(&self, lines: u64, cause: String) {
        self.cause_of_loss.lock().replace(cause);
        self.dropped.fetch_add(lines, Ordering::Relaxed);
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
            let mut unwritten = &lines[..];
            if let Err(error) = sink.write(&mut unwritten) {
                self.lose(unwritten.iter().filter(|byte| **byte == b'\n').count() as u64, error.to_string());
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
        let spool = Spool::start("test", Sink::new(writer)).unwrap();
        let line = [&[b'x'; 1023][..], b"\n"].concat();
        (0..20_000).for_each(|_| spool.push(&line));
        let kept = 20_000 - spool.dropped() as usize;
        assert!((4096..=8400).contains(&kept), "{kept}");
        let mut written = vec![0; kept * line.len()];
        reader.read_exact(&mut written).unwrap();
        assert!(written.chunks(line.len()).all(|each| each == line));
    }
}
