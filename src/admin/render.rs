//! Renders and compresses the large replies, one at a time and in spare time.

use std::io::Write;

use anyhow::Result;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::BodyExt;
use tokio_util::sync::CancellationToken;
use tower::{ServiceBuilder, ServiceExt};
use tower_http::compression::{CompressionLayer, CompressionLevel};

use super::backlog::{Backlog, ReplyBody};
use super::chunks::{ChunkWriter, Chunks};
use crate::sys::spare_time::SpareTime;

type WriteBody = dyn Fn(&mut ChunkWriter) -> Result<()> + Send + Sync;

/// A reply whose figures have been taken, and that has yet to be written.
pub struct Draft {
    content_type: &'static str,
    write: Box<WriteBody>,
}

impl Draft {
    pub fn new(
        content_type: &'static str,
        write: impl Fn(&mut ChunkWriter) -> Result<()> + Send + Sync + 'static,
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
        let rendered = self.spare_time.run(move |cancel| {
            // This runtime has no I/O, and so needs no descriptor.
            tokio::runtime::Builder::new_current_thread().build()?.block_on(write(&draft, &headers, cancel))
        });
        Ok(rendered.await??.map(|chunks| self.backlog.track(chunks)))
    }
}

/// Compressing costs as much as writing, and tower-http does it while a body is read. So its layer is applied
/// here, and the body is read to its end in the same spare time.
async fn write(draft: &Draft, headers: &HeaderMap, cancel: CancellationToken) -> Result<Response<Chunks>> {
    let plain = async |_: Request<()>| {
        let mut writer = ChunkWriter::new(cancel.clone());
        (draft.write)(&mut writer)?;
        let mut response = Response::new(writer.finish());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(draft.content_type));
        anyhow::Ok(response)
    };
    let service = ServiceBuilder::new()
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .service_fn(plain);
    let mut request = Request::new(());
    request.headers_mut().clone_from(headers);
    let (head, body) = service.oneshot(request).await?.into_parts();
    let mut body = std::pin::pin!(body);
    let mut writer = ChunkWriter::new(cancel.clone());
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame.map_err(anyhow::Error::from_boxed)?.data_ref() {
            writer.write_all(data)?;
        }
    }
    Ok(Response::from_parts(head, writer.finish()))
}
