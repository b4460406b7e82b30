//! The operations of a Swagger 2.0 or OpenAPI 3 document, as routes.

mod document;
mod operations;
#[cfg(test)]
mod tests;

pub use operations::{Api, MAX_DOCUMENT_SIZE, is_document, parse};
