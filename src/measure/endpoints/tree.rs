//! The paths that the service has answered, as a tree of their pieces.
//!
//! A place in which very many different words occur is a parameter, whatever they look like. It is then *folded*: its
//! words' branches are merged into one, with the numbers that they have gathered.

use std::collections::HashMap;

use super::contest::Contest;
use super::segment::{ID, Pieces, RARE, is_keyword, is_parameter, is_suffix};
use super::stats::EndpointWindow;
use crate::measure::sample::Method;
use crate::measure::visits::Group;

/// A word may be somebody's name or secret, so it is shown only once it has been seen this often.
pub const SHOWN_FROM: u64 = 6;
/// So many different words fold a place. An API may well have a hundred methods side by side.
const MOST_WORDS: usize = 150;
/// Behind the name of a collection, each word counts this many times.
const MEMBER_WEIGHT: usize = 4;
const COLLECTIONS: [&str; 14] = [
    "/account",
    "/article",
    "/author",
    "/blog",
    "/category",
    "/item",
    "/p",
    "/people",
    "/post",
    "/product",
    "/profile",
    "/tag",
    "/user",
    "/wiki",
];
/// A word survives a fold if it is this many times as common as the median word, as `me` is among users.
const BUSY_FACTOR: u64 = 4;
/// When room is short, a place is folded if so many of its words are followed by one and the same word.
const ALIKE_BRANCHES: usize = 25;
const KEY_BYTES: usize = 7;

/// The numbers of one method and route at one template.
#[derive(Clone, Debug)]
pub struct Leaf {
    pub method: Method,
    pub route: Option<usize>,
    /// It is given with the first request.
    pub group: Option<Group>,
    pub window: EndpointWindow,
}

/// Finds the leaf of this method and route, or adds it.
pub fn leaf_of(leaves: &mut Vec<Leaf>, method: Method, route: Option<usize>) -> &mut Leaf {
    let index =
        leaves.iter().position(|leaf| leaf.method == method && leaf.route == route).unwrap_or_else(|| {
            leaves.reserve_exact(1);
            leaves.push(Leaf { method, route, group: None, window: EndpointWindow::default() });
            leaves.len() - 1
        });
    &mut leaves[index]
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    piece: Box<str>,
    key: u64,
    /// They are sorted by their key.
    children: Vec<Node>,
    pub leaves: Vec<Leaf>,
    seen: u64,
    /// This is set once the place behind this node has been folded.
    contest: Option<Box<Contest>>,
}

/// A piece's length and its last bytes, which tell most pieces apart without a look at their text.
fn key_of(piece: &str) -> u64 {
    let last = piece.bytes().rev().take(KEY_BYTES).fold(0, |key, byte| key << 8 | u64::from(byte));
    last << 8 | (piece.len() as u64).min(255)
}

impl Node {
    fn position(&self, piece: &str) -> Result<usize, usize> {
        let key = key_of(piece);
        let first = self.children.partition_point(|child| child.key < key);
        let mut alike = self.children[first..].iter().take_while(|child| child.key == key);
        let found = alike.position(|child| piece.len() <= KEY_BYTES || *child.piece == *piece);
        found.map(|index| first + index).ok_or(first)
    }

    fn is_word(&self) -> bool {
        !is_parameter(&self.piece) && !is_suffix(&self.piece)
    }

    pub fn is_common(&self) -> bool {
        self.seen >= SHOWN_FROM
    }

    fn is_shown(&self) -> bool {
        self.is_common() || is_parameter(&self.piece) || &*self.piece == "/"
    }

    /// The child that stands for this piece now.
    fn step(&self, piece: &str) -> Option<usize> {
        let folded = || self.position(ID).ok().filter(|_| self.contest.is_some() && !is_suffix(piece));
        self.position(piece).ok().or_else(folded)
    }

    fn child(&mut self, piece: &str) -> &mut Node {
        let index = self.position(piece).unwrap_or_else(|index| {
            self.children.insert(index, Node { piece: piece.into(), key: key_of(piece), ..Node::default() });
            index
        });
        &mut self.children[index]
    }

    /// The node of a path that is known.
    pub fn find(&mut self, pieces: Pieces<'_>) -> Option<&mut Node> {
        let mut node = self;
        for piece in pieces {
            let index = node.step(piece)?;
            node = &mut node.children[index];
        }
        Some(node)
    }

    /// The node of a path that the service has, which is added if it is new. gRPC's names are never folded.
    pub fn learn(&mut self, pieces: Pieces<'_>, may_fold: bool) -> &mut Node {
        let mut node = self;
        for piece in pieces {
            node = match node.position(piece) {
                Ok(index) => &mut node.children[index],
                Err(_) if !may_fold || is_suffix(piece) => node.child(piece),
                Err(_) => node.admit(piece),
            };
            node.seen += 1;
        }
        node
    }

    /// The child for a piece that has none of its own so far.
    #[cold]
    fn admit(&mut self, piece: &str) -> &mut Node {
        if self.contest.is_none() && self.is_crowded() {
            self.fold();
        }
        let Some(contest) = &mut self.contest else { return self.child(piece) };
        if is_keyword(&piece[1..]) {
            return self.child(piece);
        }
        if !is_parameter(piece) && contest.vote(piece) {
            let promoted = self.child(piece);
            promoted.seen = SHOWN_FROM;
            return promoted;
        }
        self.child(ID)
    }

    fn is_crowded(&self) -> bool {
        let words = self.children.iter().filter(|child| child.is_word());
        // A site that answers every path would let any crawler fold its root.
        if self.piece.is_empty() {
            return false;
        }
        let is_plural =
            self.piece.ends_with('s') && !self.piece.ends_with("ss") && !self.piece.ends_with("us");
        let is_collection = is_plural || COLLECTIONS.contains(&&*self.piece);
        let weight = |word: &Node| match word.piece.matches('-').count() {
            _ if is_collection => MEMBER_WEIGHT,
            hyphens => 1 + hyphens,
        };
        words.map(weight).sum::<usize>() >= MOST_WORDS
    }

    fn fold(&mut self) {
        let mut counts: Vec<u64> = self.children.iter().map(|child| child.seen).collect();
        counts.sort_unstable();
        let busy_from = counts.get(counts.len() / 2).map_or(0, |median| median * BUSY_FACTOR).max(SHOWN_FROM);
        let is_kept = |child: &Node| {
            is_suffix(&child.piece)
                || is_keyword(&child.piece[1..])
                || (child.is_word() && child.seen >= busy_from)
        };
        let folded: Vec<Node> = self.children.extract_if(.., |child| !is_kept(child)).collect();
        self.contest = Some(Box::default());
        folded.into_iter().for_each(|branch| self.child(ID).absorb(branch));
    }

    fn absorb(&mut self, other: Node) {
        self.seen += other.seen;
        if other.contest.is_some() && self.contest.is_none() {
            self.fold();
        }
        for leaf in other.leaves {
            let merged = leaf_of(&mut self.leaves, leaf.method, leaf.route);
            merged.group = merged.group.or(leaf.group);
            merged.window.merge(leaf.window);
        }
        for branch in other.children {
            match self.step(&branch.piece) {
                Some(index) => self.children[index].absorb(branch),
                None => self.child(&branch.piece).absorb(branch),
            }
        }
    }

    /// Merges the words that were seen fewer than `least` times. A word that follows many of them is then common itself.
    pub fn hide_rare_words(&mut self, least: u64) {
        while let Some(index) = self.children.iter().position(|child| !child.is_shown() && child.seen < least)
        {
            let branch = self.children.remove(index);
            if is_suffix(&branch.piece) {
                self.absorb(Node { seen: 0, ..branch });
            } else {
                self.child(RARE).absorb(branch);
            }
        }
        self.children.iter_mut().for_each(|child| child.hide_rare_words(least));
    }

    /// Folds the places whose words all have the same endpoints behind them, as tenants do.
    pub fn fold_alike_branches(&mut self) {
        let mut followers = HashMap::<&str, usize>::new();
        let words = self.children.iter().filter(|child| child.is_word());
        for next in words
            .flat_map(|word| &word.children)
            .filter(|next| next.is_word() && !is_keyword(&next.piece[1..]))
        {
            *followers.entry(&next.piece).or_default() += 1;
        }
        if self.contest.is_none() && followers.into_values().any(|count| count >= ALIKE_BRANCHES) {
            self.fold();
        }
        self.children.iter_mut().for_each(Node::fold_alike_branches);
    }

    pub fn leaf_count(&self) -> usize {
        self.leaves.len() + self.children.iter().map(Node::leaf_count).sum::<usize>()
    }

    /// Shows each node with its template, and then removes the branches that have no leaves.
    pub fn visit(&mut self, template: &mut String, see: &mut impl FnMut(&str, &mut Node)) {
        let length = template.len();
        template.push_str(&self.piece);
        see(template, self);
        self.children.iter_mut().for_each(|child| child.visit(template, see));
        self.children.retain(|child| !child.leaves.is_empty() || !child.children.is_empty());
        template.truncate(length);
    }

    pub fn templates(&self) -> Templates {
        Templates(self.without_leaves())
    }

    fn without_leaves(&self) -> Node {
        Node {
            piece: self.piece.clone(),
            key: self.key,
            children: self.children.iter().map(Node::without_leaves).collect(),
            leaves: Vec::new(),
            seen: self.seen,
            contest: self.contest.as_ref().map(|_| Box::default()),
        }
    }
}

/// What had been learnt at one moment, without the numbers.
#[derive(Debug, Default)]
pub struct Templates(Node);

impl Templates {
    /// The template of a path, with no word in it that is not known to be common.
    pub fn public(&self, path: &str, is_grpc: bool) -> String {
        self.template(path, is_grpc, |piece| if is_suffix(piece) { "" } else { RARE })
    }

    /// The same for a reader who sees the path anyway, and so with its rare words.
    pub fn whole(&self, path: &str, is_grpc: bool) -> String {
        self.template(path, is_grpc, |piece| piece)
    }

    fn template(&self, path: &str, is_grpc: bool, unknown: impl Fn(&str) -> &str) -> String {
        let mut template = String::new();
        let mut node = Some(&self.0);
        for piece in Pieces::of(path, is_grpc) {
            let known = node
                .and_then(|node| Some(&node.children[node.step(piece)?]))
                .filter(|child| child.is_shown());
            let shown = match known {
                Some(child) => &child.piece,
                None if is_parameter(piece) || piece == "/" => piece,
                None => unknown(piece),
            };
            template.push_str(shown);
            if !shown.is_empty() {
                node = node.and_then(|node| Some(&node.children[node.position(shown).ok()?]));
            }
        }
        template
    }
}
