//! The secret that opens the admin port's details, as both its ends need it.

use std::fmt;
use std::str::FromStr;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use subtle::ConstantTimeEq;

const SCHEME: &[u8] = b"Bearer ";

#[derive(Clone)]
pub struct AdminToken(HeaderValue);

impl AdminToken {
    pub fn add_to(&self, headers: &mut HeaderMap) {
        headers.insert(AUTHORIZATION, self.0.clone());
    }

    /// The time that this takes says nothing of how much of a guess was right.
    pub fn is_in(&self, headers: &HeaderMap) -> bool {
        let given =
            headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(SCHEME.len()));
        given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(SCHEME)
                && token.trim_ascii().ct_eq(&self.0.as_bytes()[SCHEME.len()..]).into()
        })
    }
}

impl FromStr for AdminToken {
    type Err = String;

    /// A secret that comes from a file often ends with a newline, which is no part of it.
    fn from_str(text: &str) -> Result<Self, String> {
        let token = text.trim().as_bytes();
        let is_usable = !token.is_empty() && token.iter().all(u8::is_ascii_graphic);
        let value = HeaderValue::from_bytes(&[SCHEME, token].concat()).ok().filter(|_| is_usable);
        value
            .map(AdminToken)
            .ok_or_else(|| "a token has ASCII letters, digits and signs, and no spaces".to_owned())
    }
}

impl fmt::Debug for AdminToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}
