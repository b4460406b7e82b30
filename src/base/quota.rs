//! A bound on how many of something one thread has at once.

use std::cell::Cell;
use std::rc::Rc;

/// It counts the places that are taken.
#[derive(Default)]
pub struct Quota(Rc<Cell<usize>>);

/// One place in a quota, which is free again when this is dropped.
pub struct QuotaGuard(Rc<Cell<usize>>);

impl Quota {
    /// Gives a place, unless `most` are taken.
    pub fn take(&self, most: usize) -> Option<QuotaGuard> {
        (self.0.get() < most).then(|| {
            self.0.update(|taken| taken + 1);
            QuotaGuard(self.0.clone())
        })
    }
}

impl Drop for QuotaGuard {
    fn drop(&mut self) {
        self.0.update(|taken| taken - 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_is_dropped_can_be_taken_again() {
        let quota = Quota::default();
        let [first, second, third] = [(); 3].map(|()| quota.take(2));
        assert!(first.is_some() && second.is_some() && third.is_none());
        drop(first);
        assert!(quota.take(2).is_some());
    }
}
