//! A rendered reply, kept in pieces so that it never needs one huge buffer and is freed as it is sent.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

const CHUNK_SIZE: usize = 64 << 10;

#[derive(Default)]
pub struct Chunks {
    queue: VecDeque<Bytes>,
    size: usize,
}

impl Chunks {
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn pop(&mut self) -> Option<Bytes> {
        self.queue.pop_front().inspect(|chunk| self.size -= chunk.len())
    }

    fn push(&mut self, chunk: Bytes) {
        if !chunk.is_empty() {
            self.size += chunk.len();
            self.queue.push_back(chunk);
        }
    }
}

impl From<Bytes> for Chunks {
    fn from(bytes: Bytes) -> Self {
        let mut chunks = Chunks::default();
        chunks.push(bytes);
        chunks
    }
}

/// Writes into [`Chunks`]. Once it is cancelled its writes fail, which ends a rendering that nobody waits for.
pub struct ChunkWriter {
    full: Chunks,
    current: Vec<u8>,
    cancel: CancellationToken,
}

impl ChunkWriter {
    pub fn new(cancel: CancellationToken) -> Self {
        ChunkWriter { full: Chunks::default(), current: Vec::new(), cancel }
    }

    pub fn finish(mut self) -> Chunks {
        self.full.push(self.current.into());
        self.full
    }
}

impl io::Write for ChunkWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.current.len() == CHUNK_SIZE {
            if self.cancel.is_cancelled() {
                return Err(io::Error::other("the reply is no longer wanted"));
            }
            let full = std::mem::replace(&mut self.current, Vec::with_capacity(CHUNK_SIZE));
            self.full.push(full.into_boxed_slice().into());
        }
        let taken = bytes.len().min(CHUNK_SIZE - self.current.len());
        self.current.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
