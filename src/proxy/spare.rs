//! A copy of a request's head, in case it must be sent again.
//!
//! Nearly every request makes one and nearly none needs it. So it is flat bytes: a clone would cost more, and would
//! keep hyper from using the connection's read buffer again.

use http::request::Parts;
use http::{Extensions, HeaderName, HeaderValue, Method, Request};

pub struct Spare {
    method: Method,
    /// The target, and then each name and each value, parted by line feeds, which none of them can hold.
    lines: Vec<u8>,
    extensions: Extensions,
}

impl Spare {
    pub fn of(head: &Parts) -> Self {
        let mut lines = Vec::with_capacity(256);
        lines.extend_from_slice(head.uri.path_and_query().map_or("/", |target| target.as_str()).as_bytes());
        for (name, value) in &head.headers {
            for line in [name.as_str().as_bytes(), value.as_bytes()] {
                lines.push(b'\n');
                lines.extend_from_slice(line);
            }
        }
        Spare { method: head.method.clone(), lines, extensions: head.extensions.clone() }
    }

    pub fn restore(self) -> Option<Parts> {
        let (mut head, mut lines) =
            (Request::new(()).into_parts().0, self.lines.split(|byte| *byte == b'\n'));
        (head.method, head.uri, head.extensions) =
            (self.method, lines.next()?.try_into().ok()?, self.extensions);
        while let Some((name, value)) = lines.next().zip(lines.next()) {
            head.headers
                .try_append(HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value).ok()?)
                .ok()?;
        }
        Some(head)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::measure::seeded(200))]

        #[test]
        fn a_head_comes_back_as_it_was(
            target in "\\*|//?[a/%:@]{0,5}(\\?[a=&?]{0,4})?",
            fields in prop::collection::vec(("[ab-]{1,2}", "[ a:\té]{0,4}"), 0..6),
        ) {
            let request = fields.iter().fold(Request::put(target), |request, (name, value)| request.header(name, value.as_bytes()));
            let head = request.body(()).unwrap().into_parts().0;
            prop_assert_eq!(format!("{:?}", Spare::of(&head).restore().unwrap()), format!("{head:?}"));
        }
    }
}
