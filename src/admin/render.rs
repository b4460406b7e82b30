//! Renders and compresses the large replies, one at a time and in spare time.

use std::io::{BufWriter, IntoInnerError, Write};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, VARY};
use http::{HeaderMap, Response};
use tokio_util::sync::CancellationToken;

use super::backlog::{Backlog, ReplyBody};
use super::chunks::{ChunkWriter, Chunks};
use super::export::prefers_gzip;
use crate::sys::spare_time::SpareTime;

type WriteBody = dyn Fn(&mut dyn Write) -> Result<()> + Send + Sync;

/// A reply whose figures have been taken, and that has yet to be written.
pub struct Draft {
    content_type: &'static str,
    write: Box<WriteBody>,
}

impl Draft {
    pub fn new(
        content_type: &'static str,
        write: impl Fn(&mut dyn Write) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Draft { content_type, write: Box::new(write) }
    }
}

pub struct Renderer {
    backlog: Backlog,
    spare_time: SpareTime,
}

impl Renderer {
    pub fn new() -> Self {
        Renderer { backlog: Backlog::default(), spare_time: SpareTime::new() }
    }

    /// `draft` is called only once there is room, so that a request which waits holds no figures.
    pub async fn render(
        &self,
        headers: HeaderMap,
        draft: impl FnOnce() -> Draft,
    ) -> Result<Response<ReplyBody>> {
        self.backlog.make_room().await;
        let draft = draft();
        let mut accepted = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
        let is_gzip = accepted.any(prefers_gzip);
        let mut head =
            Response::builder().header(CONTENT_TYPE, draft.content_type).header(VARY, ACCEPT_ENCODING);
        if is_gzip {
            head = head.header(CONTENT_ENCODING, "gzip");
        }
        let chunks = self.spare_time.run(move |cancel| write(&draft, is_gzip, cancel)).await??;
        Ok(head.body(self.backlog.track(chunks))?)
    }
}

/// Compressing costs as much as writing, so it is done in the same spare time.
fn write(draft: &Draft, is_gzip: bool, cancel: CancellationToken) -> Result<Chunks> {
    let mut chunks = ChunkWriter::new(cancel);
    if is_gzip {
        // The encoder is slow with small pieces.
        let mut encoder = BufWriter::new(GzEncoder::new(&mut chunks, Compression::fast()));
        (draft.write)(&mut encoder)?;
        encoder.into_inner().map_err(IntoInnerError::into_error)?.finish()?;
    } else {
        (draft.write)(&mut chunks)?;
    }
    Ok(chunks.finish())
}
