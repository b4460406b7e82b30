//! What can be wrong with the service's HTTP/1 reply. No message quotes the reply, since they go to the log.

#[derive(Debug, thiserror::Error)]
pub enum ReplyError {
    #[error("its head cannot be parsed")]
    Head(#[source] httparse::Error),
    #[error("its head is larger than {0} bytes")]
    HeadTooLarge(usize),
    #[error("its status line is not valid")]
    StatusLine,
    #[error("a header or a trailer has a name or a value that HTTP forbids")]
    Field,
    #[error("its content-length is not one whole number")]
    ContentLength,
    #[error("it has a transfer-encoding, which HTTP/1.0 does not allow")]
    CodingInHttp10,
    #[error("a chunk's size is not valid")]
    ChunkSize,
    #[error("a chunk is longer than its size says")]
    ChunkEnd,
    #[error("its trailers cannot be parsed")]
    Trailers(#[source] httparse::Error),
    #[error("a chunk's extensions or the trailers are larger than {0} bytes")]
    FramingTooLarge(usize),
}
