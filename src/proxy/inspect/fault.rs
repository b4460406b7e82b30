//! Whose fault an error inside a 200 is.

/// Where a reply has both, the service's counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// It counts as a 4xx does.
    Caller,
    Service,
}

impl Fault {
    /// Some servers put an HTTP status where their protocol has a code.
    pub fn of_status(status: i64) -> Option<Self> {
        match status {
            400..=499 => Some(Fault::Caller),
            500..=599 => Some(Fault::Service),
            _ => None,
        }
    }
}

/// Whether a message begins with one of these, in any letter case.
pub fn begins_with_any(message: &[u8], beginnings: &[&str]) -> bool {
    beginnings.iter().any(|each| {
        message.get(..each.len()).is_some_and(|start| start.eq_ignore_ascii_case(each.as_bytes()))
    })
}
