//! The methods whose service answers while the client could still send more.
//!
//! After a client's message, nothing in a call says who owes the next. A method that collects messages waits for the
//! client, and one that is a dialogue does not. Only its earlier calls tell the two apart.

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// A service has far fewer. Beyond this, a method's wait counts as the client's until its answer comes.
const MAX_DIALOGUES: usize = 256;

/// A method, by its path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MethodKey(u64);

impl MethodKey {
    pub fn of(path: &str) -> Self {
        MethodKey(BuildHasherDefault::<DefaultHasher>::default().hash_one(path))
    }
}

#[derive(Default)]
pub struct Dialogues(RefCell<HashSet<MethodKey>>);

impl Dialogues {
    pub fn add(&self, method: MethodKey) {
        let mut known = self.0.borrow_mut();
        if known.len() < MAX_DIALOGUES {
            known.insert(method);
        }
    }

    pub fn has(&self, method: MethodKey) -> bool {
        self.0.borrow().contains(&method)
    }
}
