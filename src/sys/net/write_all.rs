//! Writes all of a buffer from a `poll` function, where `AsyncWriteExt::write_all` cannot be awaited.

use std::io;
use std::task::{Poll, ready};

use bytes::Buf;

/// Ready when `write` has taken all that is `unwritten`. Whatever it takes is gone from there at once.
pub fn poll_write_all(
    unwritten: &mut impl Buf,
    mut write: impl FnMut(&[u8]) -> Poll<io::Result<usize>>,
) -> Poll<io::Result<()>> {
    while unwritten.has_remaining() {
        match ready!(write(unwritten.chunk()))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => unwritten.advance(written),
        }
    }
    Poll::Ready(Ok(()))
}
