//! The paths that the service has answered, as a tree of their pieces.
//!
//! A place in which very many different words occur is a parameter, whatever they look like. It is then *folded*: its
//! words' branches are merged into one, with the numbers that they have gathered.

use std::collections::HashSet;
use std::hash::Hasher;

use super::contest::Contest;
use super::evidence::{BUSY_FACTOR, Familiarity, Place, SHOWN_FROM};
use super::leaf::{Leaf, hide_unproven_operations, leaf_of, merge_rare_operations};
use super::segment::{ID, LOCALE, Pieces, RARE, is_keyword, is_parameter, is_suffix};
use super::vocabulary::{is_collection, is_locale};
use crate::measure::operation::Operation;

/// So many different words fold a place. Familiar ones do not count, unless they follow the name of a collection.
const MOST_WORDS: usize = 150;
/// Behind the name of a collection, each word counts this many times.
const MEMBER_WEIGHT: usize = 4;
/// When room is short, a place is folded if its words have so many endpoints behind them in common.
const ALIKE_BRANCHES: usize = 24;
/// So many codes of languages side by side are a locale. One or two may be words, as `hr` and `it` are.
const FEWEST_LOCALES: usize = 3;
const KEY_BYTES: usize = 7;

#[derive(Clone, Debug, Default)]
pub struct Node {
    piece: Box<str>,
    key: u64,
    /// They are sorted by their key.
    children: Vec<Node>,
    pub leaves: Vec<Leaf>,
    seen: u64,
    familiarity: Familiarity,
    /// Its word has been found to be a route's. Only a copy that is about to be shown is examined for that.
    is_shown: bool,
    /// This is set once the place behind this node has been folded.
    contest: Option<Box<Contest>>,
    /// A copy without leaves keeps here the operations that they had.
    operations: Box<[Operation]>,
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

    /// Its piece without the slash.
    fn word(&self) -> &str {
        self.piece.get(1..).unwrap_or_default()
    }

    /// Whether this word of a child's stays what it is, however many others stand beside it.
    fn keeps(&self, word: &str, familiarity: impl FnOnce() -> Familiarity) -> bool {
        is_keyword(word) || (!is_collection(self.word()) && familiarity() == Familiarity::Familiar)
    }

    /// The child that stands for this piece now.
    fn step(&self, piece: &str) -> Option<usize> {
        let folded = || self.position(ID).ok().filter(|_| self.contest.is_some() && !is_suffix(piece));
        self.position(piece).ok().or_else(|| self.position_as_locale(piece)).or_else(folded)
    }

    fn position_as_locale(&self, piece: &str) -> Option<usize> {
        piece.strip_prefix('/').filter(|word| is_locale(word)).and_then(|_| self.position(LOCALE).ok())
    }

    fn child(&mut self, piece: &str) -> &mut Node {
        let index = self.position(piece).unwrap_or_else(|index| {
            let familiarity = match is_parameter(piece) {
                true => Familiarity::Familiar,
                false => Familiarity::of(&piece[1..], self.word()),
            };
            let child = Node { piece: piece.into(), key: key_of(piece), familiarity, ..Node::default() };
            self.children.insert(index, child);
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
    pub fn learn(&mut self, pieces: Pieces<'_>, is_grpc: bool) -> &mut Node {
        let mut node = self;
        for piece in pieces {
            node = match node.position(piece) {
                Ok(index) => &mut node.children[index],
                Err(_) if is_grpc => {
                    let name = node.child(piece);
                    name.familiarity = Familiarity::Familiar;
                    name
                }
                Err(_) if is_suffix(piece) => node.child(piece),
                Err(_) => node.admit(piece),
            };
            node.seen += 1;
        }
        node
    }

    /// The child for a piece that has none of its own so far.
    #[cold]
    fn admit(&mut self, piece: &str) -> &mut Node {
        let word = &piece[1..];
        if is_locale(word) && self.merges_locales() {
            return self.child(LOCALE);
        }
        if self.contest.is_none() && self.is_crowded() {
            self.fold();
        }
        let is_kept = self.contest.is_none()
            || (!is_parameter(piece) && self.keeps(word, || Familiarity::of(word, self.word())));
        let Some(contest) = self.contest.as_mut().filter(|_| !is_kept) else { return self.child(piece) };
        if !is_parameter(piece) && contest.vote(piece) {
            let promoted = self.child(piece);
            promoted.seen = SHOWN_FROM;
            return promoted;
        }
        self.child(ID)
    }

    /// A new locale has come. Gives whether the locales of this place are one parameter from now on.
    fn merges_locales(&mut self) -> bool {
        if self.position(LOCALE).is_ok() {
            return true;
        }
        let is_one = |child: &Node| child.is_word() && is_locale(child.word());
        if self.children.iter().filter(|child| is_one(child)).count() + 1 < FEWEST_LOCALES {
            return false;
        }
        let locales: Vec<Node> = self.children.extract_if(.., |child| is_one(child)).collect();
        locales.into_iter().for_each(|branch| self.child(LOCALE).absorb(branch));
        true
    }

    /// The children that a fold may take in.
    fn foldable_words(&self) -> impl Iterator<Item = &Node> {
        self.children
            .iter()
            .filter(|child| child.is_word() && !self.keeps(child.word(), || child.familiarity))
    }

    fn is_crowded(&self) -> bool {
        // A site that answers every path would let any crawler fold its root.
        if self.piece.is_empty() {
            return false;
        }
        let follows_collection = is_collection(self.word());
        let weight = |word: &Node| match word.piece.matches('-').count() {
            _ if follows_collection => MEMBER_WEIGHT,
            hyphens => 1 + hyphens,
        };
        self.foldable_words().map(weight).sum::<usize>() >= MOST_WORDS
    }

    fn fold(&mut self) {
        let mut counts: Vec<u64> = self.children.iter().map(|child| child.seen).collect();
        counts.sort_unstable();
        let busy_from = counts.get(counts.len() / 2).map_or(0, |median| median * BUSY_FACTOR).max(SHOWN_FROM);
        let (kept, folded): (Vec<Node>, Vec<Node>) =
            std::mem::take(&mut self.children).into_iter().partition(|child| {
                let stays = || child.seen >= busy_from || self.keeps(child.word(), || child.familiarity);
                is_suffix(&child.piece) || &*child.piece == LOCALE || (child.is_word() && stays())
            });
        self.children = kept;
        self.contest = Some(Box::default());
        folded.into_iter().for_each(|branch| self.child(ID).absorb(branch));
    }

    fn absorb(&mut self, other: Node) {
        self.seen += other.seen;
        if other.contest.is_some() && self.contest.is_none() {
            self.fold();
        }
        for leaf in other.leaves {
            leaf_of(&mut self.leaves, leaf.key()).absorb(leaf);
        }
        for branch in other.children {
            match self.step(&branch.piece) {
                Some(index) => self.children[index].absorb(branch),
                None => self.child(&branch.piece).absorb(branch),
            }
        }
    }

    /// Merges the words that were seen fewer than `least` times. A word that follows many of them is then common itself.
    pub fn merge_rare_words(&mut self, least: u64) {
        self.merge_children(|child| child.seen < least);
        self.children.iter_mut().for_each(|child| child.merge_rare_words(least));
    }

    pub fn merge_rare_operations(&mut self, least: u64) {
        merge_rare_operations(&mut self.leaves, least);
        self.children.iter_mut().for_each(|child| child.merge_rare_operations(least));
    }

    /// Merges the words and operations that must not be shown, in the same way.
    pub fn hide_unproven_words(&mut self) {
        let unfamiliar = self.children.iter().filter(|child| child.familiarity != Familiarity::Familiar);
        let mut place = Place {
            follows_collection: is_collection(self.word()),
            with_parameter: self.position(ID).map_or(0, |index| self.children[index].seen),
            unfamiliar_counts: unfamiliar.map(|child| child.seen).collect(),
        };
        place.unfamiliar_counts.sort_unstable();
        self.merge_children(|child| !place.shows(child.familiarity, child.seen));
        hide_unproven_operations(&mut self.leaves);
        self.is_shown = true;
        self.children.iter_mut().for_each(Node::hide_unproven_words);
    }

    fn merge_children(&mut self, is_merged: impl Fn(&Node) -> bool) {
        let goes = |child: &Node| !is_parameter(&child.piece) && &*child.piece != "/" && is_merged(child);
        while let Some(index) = self.children.iter().position(goes) {
            let branch = self.children.remove(index);
            if is_suffix(&branch.piece) {
                self.absorb(Node { seen: 0, ..branch });
            } else {
                self.child(self.stand_in(branch.familiarity)).absorb(branch);
            }
        }
    }

    /// The parameter that takes a hidden word's place. Among values, it is most likely one more.
    fn stand_in(&self, familiarity: Familiarity) -> &'static str {
        let is_token = familiarity == Familiarity::Doubtful && self.position(ID).is_ok();
        if is_token || self.contest.is_some() { ID } else { RARE }
    }

    /// Folds the places whose words have the same endpoints behind them, as tenants do.
    pub fn fold_alike_branches(&mut self) {
        let followers = self.foldable_words().flat_map(|word| &word.children);
        let followers: Vec<&str> =
            followers.filter(|next| next.is_word() && !is_keyword(next.word())).map(Node::word).collect();
        let repeated = followers.len() - followers.iter().collect::<HashSet<&&str>>().len();
        if repeated >= ALIKE_BRANCHES {
            self.fold();
            // Each of a few dozen tenants is common enough to win its branch back, and there is no room for that.
            self.contest = Some(Box::new(Contest::closed()));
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
            familiarity: self.familiarity,
            is_shown: self.is_shown,
            contest: self.contest.as_ref().map(|_| Box::default()),
            operations: self.leaves.iter().filter_map(|leaf| leaf.operation.clone()).collect(),
        }
    }
}

/// What had been learnt at one moment, without the numbers.
#[derive(Debug, Default)]
pub struct Templates(Node);

impl Templates {
    /// The template of a path, with no word in it that is not known to be a route's.
    pub fn public(&self, path: &str, is_grpc: bool) -> String {
        self.template(path, is_grpc, hide).0
    }

    /// The name by which an operation at this path may be shown.
    pub fn public_operation(&self, path: &str, operation: &Operation) -> Operation {
        let node = self.template(path, false, hide).1;
        let is_shown = node.is_some_and(|node| node.is_shown && node.operations.contains(operation));
        if is_shown || operation.is_ours() { operation.clone() } else { Operation::rare() }
    }

    /// The same for a reader who sees the path anyway, and so with its rare words.
    pub fn whole(&self, path: &str, is_grpc: bool) -> String {
        self.template(path, is_grpc, |piece, _| piece).0
    }

    /// Feeds the path's template to a hasher, rare words and all, and gives whether the endpoint has operations.
    pub fn hash(&self, path: &str, is_grpc: bool, hasher: &mut impl Hasher) -> bool {
        let mut node = Some(&self.0);
        for piece in Pieces::of(path, is_grpc) {
            node = node.and_then(|node| Some(&node.children[node.step(piece)?]));
            hasher.write(node.map_or(piece, |node| &node.piece).as_bytes());
        }
        node.is_some_and(|node| !node.operations.is_empty())
    }

    fn template<'a>(
        &self,
        path: &'a str,
        is_grpc: bool,
        unknown: impl Fn(&'a str, Option<&Node>) -> &'a str,
    ) -> (String, Option<&Node>) {
        let mut template = String::new();
        let mut node = Some(&self.0);
        for piece in Pieces::of(path, is_grpc) {
            let known = node
                .and_then(|node| Some(&node.children[node.step(piece)?]))
                .filter(|child| child.is_shown || is_parameter(&child.piece));
            let shown = match known {
                Some(child) => &child.piece,
                None if is_parameter(piece) || piece == "/" => piece,
                None => unknown(piece, node),
            };
            template.push_str(shown);
            if !shown.is_empty() {
                node = node.and_then(|node| Some(&node.children[node.position(shown).ok()?]));
            }
        }
        (template, node)
    }
}

/// What stands for a piece that must not be shown, behind the node `place`.
fn hide<'a>(piece: &'a str, place: Option<&Node>) -> &'a str {
    match place {
        _ if is_suffix(piece) => "",
        Some(place) => place.stand_in(Familiarity::of(&piece[1..], place.word())),
        None => RARE,
    }
}
