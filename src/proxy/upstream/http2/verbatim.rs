//! Sends a path or a host that `http`'s types cannot hold. h2 is given it escaped, and the escapes are taken out of
//! the frames that it writes. That copies each byte, so only the requests that need it use such a connection.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use bytes::Bytes;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::proxy::upstream::stream::ServiceStream;
use crate::sys::net::poll_write_all;
use crate::wire::frames::BlockFilter;
use crate::wire::hpack::{Pseudo, Rewriter};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'"').add(b'<').add(b'>').add(b'`');

pub fn escape_path(path: &[u8]) -> String {
    percent_encode(path, ESCAPED).to_string()
}

/// An authority may hold no percent sign.
pub fn escape_authority(authority: &[u8]) -> String {
    BASE64.encode(authority)
}

fn unescape(name: Pseudo, value: &[u8]) -> Option<Vec<u8>> {
    match name {
        Pseudo::Path => Some(percent_decode(value).collect()),
        Pseudo::Authority => BASE64.decode(value).ok(),
    }
}

/// Every request on this stream must have both its path and its authority escaped.
pub struct Unescaping {
    stream: ServiceStream,
    filter: BlockFilter,
    rewriter: Rewriter,
    unwritten: Bytes,
}

impl Unescaping {
    pub fn new(stream: ServiceStream) -> Self {
        Unescaping {
            stream,
            filter: BlockFilter::unlimited(),
            rewriter: Rewriter::default(),
            unwritten: Bytes::new(),
        }
    }

    fn poll_unwritten(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(poll_write_all(&mut self.unwritten, |bytes| Pin::new(&mut self.stream).poll_write(cx, bytes)))?;
        self.unwritten = Bytes::new();
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Unescaping {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Unescaping {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        ready!(this.poll_unwritten(cx))?;
        let changed = this.filter.feed(bytes, |block| this.rewriter.rewrite(block.fields?, unescape).block);
        if !this.filter.is_following() || this.rewriter.is_lost() {
            return Poll::Ready(Err(io::Error::other("a request's escaped target cannot be restored")));
        }
        this.unwritten = changed.unwrap_or_else(|| bytes.to_vec()).into();
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_unwritten(cx))?;
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_unwritten(cx))?;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
