//! Moves a large body from the service's socket to the client's through a pipe, so that it is never copied.
//!
//! hyper must still count and frame the body. So it gets a placeholder of the same length, and where it writes
//! that, the pipe's bytes are sent instead.

use std::cell::{Cell, RefCell};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;

use bytes::Bytes;

use super::{descriptors, kernel};

const PIPE_SIZE: usize = 256 << 10;
/// A pipe is nearly always emptied at once, so a thread needs few. Without one, a body is copied.
const MAX_PIPES: usize = 8;

/// Only its address matters, so it is never read into memory.
static PLACEHOLDER: [u8; PIPE_SIZE] = [0; PIPE_SIZE];

thread_local! {
    static SPARE_PIPES: RefCell<Vec<Pipe>> = const { RefCell::new(Vec::new()) };
    static OPEN_PIPES: Cell<usize> = const { Cell::new(0) };
}

struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
    held: usize,
}

impl Pipe {
    fn take() -> Option<Pipe> {
        SPARE_PIPES.with_borrow_mut(Vec::pop).or_else(Pipe::open)
    }

    fn open() -> Option<Pipe> {
        if OPEN_PIPES.get() == MAX_PIPES {
            return None;
        }
        let (reader, writer) = kernel::pipe(PIPE_SIZE).ok()?;
        descriptors::has_room_for_client(&writer).then(|| {
            OPEN_PIPES.set(OPEN_PIPES.get() + 1);
            Pipe { reader, writer, held: 0 }
        })
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        OPEN_PIPES.set(OPEN_PIPES.get() - 1);
    }
}

/// One reply's way round our memory. It has a pipe only while bytes wait in it, and that pipe closes with it.
#[derive(Default)]
pub struct Bypass(RefCell<Option<Pipe>>);

impl Bypass {
    pub fn is_placeholder(bytes: &[u8]) -> bool {
        !bytes.is_empty() && PLACEHOLDER.as_ptr_range().contains(&bytes.as_ptr())
    }

    pub fn has_bytes(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Takes up to `limit` bytes from the socket, and gives their placeholder. Where it gives none, the caller
    /// must read in the usual way.
    pub fn fill(&self, socket: &impl AsFd, limit: usize) -> io::Result<Option<Bytes>> {
        // A full pipe could not be told from an empty socket.
        if self.has_bytes() {
            return Ok(None);
        }
        let Some(mut pipe) = Pipe::take() else { return Ok(None) };
        let moved = kernel::splice(socket, &pipe.writer, limit.min(PIPE_SIZE));
        pipe.held = *moved.as_ref().unwrap_or(&0);
        self.keep_or_spare(pipe);
        match moved {
            Ok(0) => Ok(None),
            Ok(count) => Ok(Some(Bytes::from_static(&PLACEHOLDER[..count]))),
            // A sandbox may forbid the call.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOSYS | libc::EPERM)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Sends up to `limit` of the bytes that wait.
    pub(super) fn drain(&self, socket: &impl AsFd, limit: usize) -> io::Result<usize> {
        let mut pipe =
            self.0.take().ok_or_else(|| io::Error::other("a placeholder has no bytes behind it"))?;
        let moved = kernel::splice(&pipe.reader, socket, limit.min(pipe.held));
        pipe.held -= moved.as_ref().unwrap_or(&0);
        self.keep_or_spare(pipe);
        moved
    }

    fn keep_or_spare(&self, pipe: Pipe) {
        if pipe.held > 0 {
            self.0.replace(Some(pipe));
        } else {
            SPARE_PIPES.with_borrow_mut(|spare| spare.push(pipe));
        }
    }
}
