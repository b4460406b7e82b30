//! The endpoints at one template. They differ in their method, their route or their operation.

use super::evidence::operation_shown_from;
use super::stats::EndpointWindow;
use crate::measure::operation::Operation;
use crate::measure::sample::Method;
use crate::measure::visits::Group;

#[derive(Clone, Debug)]
pub struct Leaf {
    pub method: Method,
    pub route: Option<usize>,
    pub operation: Option<Operation>,
    /// How many requests have shown that the service has it.
    pub seen: u64,
    /// It is given with the first request.
    pub group: Option<Group>,
    pub window: EndpointWindow,
}

/// What tells one leaf from the others at its template.
#[derive(Clone, Copy)]
pub struct LeafKey<'a> {
    pub method: Method,
    pub route: Option<usize>,
    pub operation: Option<&'a Operation>,
}

impl Leaf {
    pub fn key(&self) -> LeafKey<'_> {
        LeafKey { method: self.method, route: self.route, operation: self.operation.as_ref() }
    }

    pub fn has(&self, key: LeafKey<'_>) -> bool {
        self.is_beside(key) && self.operation.as_ref() == key.operation
    }

    /// Whether it differs from this key in no more than its operation.
    pub fn is_beside(&self, key: LeafKey<'_>) -> bool {
        self.method == key.method && self.route == key.route
    }

    pub fn absorb(&mut self, other: Leaf) {
        self.seen += other.seen;
        self.group = self.group.or(other.group);
        self.window.merge(other.window);
    }

    /// The operation, if a client has chosen its name.
    fn named_operation(&self) -> Option<&Operation> {
        self.operation.as_ref().filter(|operation| !operation.is_ours())
    }
}

/// Finds the leaf with this key, or adds it.
pub fn leaf_of<'a>(leaves: &'a mut Vec<Leaf>, key: LeafKey<'_>) -> &'a mut Leaf {
    let index = leaves.iter().position(|leaf| leaf.has(key)).unwrap_or_else(|| {
        let LeafKey { method, route, operation } = key;
        if operation.is_none() {
            leaves.reserve_exact(1);
        }
        let window = EndpointWindow::default();
        leaves.push(Leaf { method, route, operation: operation.cloned(), seen: 0, group: None, window });
        leaves.len() - 1
    });
    &mut leaves[index]
}

/// Merges the operations that were seen fewer than `least` times.
pub fn merge_rare_operations(leaves: &mut Vec<Leaf>, least: u64) {
    merge_operations(leaves, |_| least);
}

/// Merges the operations whose names must not be shown.
pub fn hide_unproven_operations(leaves: &mut Vec<Leaf>) {
    merge_operations(leaves, |operation| operation_shown_from(operation.label()));
}

fn merge_operations(leaves: &mut Vec<Leaf>, least: impl Fn(&Operation) -> u64) {
    let is_rare =
        |leaf: &mut Leaf| leaf.named_operation().is_some_and(|operation| leaf.seen < least(operation));
    let merged: Vec<Leaf> = leaves.extract_if(.., is_rare).collect();
    for leaf in merged {
        leaf_of(leaves, LeafKey { operation: Some(&Operation::rare()), ..leaf.key() }).absorb(leaf);
    }
}
