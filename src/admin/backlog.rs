//! Bounds the memory of replies that are rendered and not yet sent.
//!
//! tower's concurrency limit ends with a response's head, so it cannot see a scraper that does not read the body.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Instant, sleep};

use super::chunks::Chunks;

/// No further reply is rendered while this many bytes are unsent.
const MAX_UNSENT: usize = 8 << 20;
/// A reader that has taken nothing for this long loses its reply, if another needs the room.
const STALL_TIMEOUT: Duration = Duration::from_millis(500);
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

struct Unsent {
    /// This is `None` once the reply has been dropped to make room.
    chunks: Option<Chunks>,
    moved_at: Instant,
}

impl Unsent {
    fn size(&self) -> usize {
        self.chunks.as_ref().map_or(0, Chunks::size)
    }
}

/// The body of any reply of the admin port.
pub struct ReplyBody(Rc<RefCell<Unsent>>);

impl From<Chunks> for ReplyBody {
    fn from(chunks: Chunks) -> Self {
        ReplyBody(Rc::new(RefCell::new(Unsent { chunks: Some(chunks), moved_at: Instant::now() })))
    }
}

impl Default for ReplyBody {
    fn default() -> Self {
        Chunks::default().into()
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut unsent = self.0.borrow_mut();
        unsent.moved_at = Instant::now();
        Poll::Ready(match &mut unsent.chunks {
            Some(chunks) => chunks.pop().map(|chunk| Ok(Frame::data(chunk))),
            None => {
                Some(Err(io::Error::other("the client read too slowly, and its reply made way for another")))
            }
        })
    }

    fn size_hint(&self) -> SizeHint {
        self.0
            .borrow()
            .chunks
            .as_ref()
            .map(|chunks| SizeHint::with_exact(chunks.size() as u64))
            .unwrap_or_default()
    }
}

/// It has at most one entry for each connection.
#[derive(Default)]
pub struct Backlog(RefCell<Vec<Weak<RefCell<Unsent>>>>);

impl Backlog {
    /// Counts this reply until it is sent or dropped.
    pub fn track(&self, chunks: Chunks) -> ReplyBody {
        let body = ReplyBody::from(chunks);
        self.0.borrow_mut().push(Rc::downgrade(&body.0));
        body
    }

    /// Ends when another reply may be rendered.
    pub async fn make_room(&self) {
        while !self.try_make_room() {
            sleep(CHECK_INTERVAL).await;
        }
    }

    fn try_make_room(&self) -> bool {
        let mut entries = self.0.borrow_mut();
        entries.retain(|entry| entry.strong_count() > 0);
        let replies = || entries.iter().filter_map(Weak::upgrade);
        let mut unsent: usize = replies().map(|reply| reply.borrow().size()).sum();
        for reply in replies() {
            let mut reply = reply.borrow_mut();
            if unsent > MAX_UNSENT && reply.moved_at.elapsed() >= STALL_TIMEOUT {
                unsent -= reply.size();
                reply.chunks = None;
            }
        }
        unsent <= MAX_UNSENT
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use http_body_util::BodyExt;
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::admin::chunks::ChunkWriter;

    fn reply_of(size: usize) -> Chunks {
        let mut writer = ChunkWriter::new(CancellationToken::new());
        writer.write_all(&vec![0; size]).unwrap();
        writer.finish()
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_reader_loses_its_reply_only_when_the_room_is_needed() {
        let backlog = Backlog::default();
        let mut first = backlog.track(reply_of(MAX_UNSENT));
        sleep(10 * STALL_TIMEOUT).await;
        backlog.make_room().await;
        assert!(first.frame().await.unwrap().is_ok());
        let second = backlog.track(reply_of(MAX_UNSENT));
        backlog.make_room().await;
        assert!(first.collect().await.is_err());
        assert_eq!(second.collect().await.unwrap().to_bytes().len(), MAX_UNSENT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_is_waited_for() {
        let backlog = Backlog::default();
        let mut body = backlog.track(reply_of(MAX_UNSENT + (1 << 20)));
        let began = Instant::now();
        let reading = async {
            while body.frame().await.unwrap().is_ok() {
                sleep(STALL_TIMEOUT / 2).await;
            }
        };
        tokio::select! {
            () = reading => panic!("the reply was dropped"),
            () = backlog.make_room() => assert!(began.elapsed() > 5 * STALL_TIMEOUT),
        }
    }
}
