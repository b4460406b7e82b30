//! What a report says, apart from its format, and the two formats that are plain text.

use super::charts::Chart;
use crate::base::text;
use crate::diagnose::findings::Finding;
use crate::diagnose::incidents::Term;

const WIDTH: usize = 110;

pub enum Tone {
    Good,
    Bad,
    Neutral,
}

pub enum Block {
    Heading(&'static str),
    Text(String),
    /// The answer, in one sentence.
    Verdict(Tone, String),
    List(Vec<String>),
    /// The first row is the header.
    Table(Vec<Vec<String>>),
    Listing(Listing),
    /// Each part's name, amount and share.
    Shares(Vec<(String, String, f64)>),
    Findings(Vec<Finding>),
    /// Only HTML has them.
    Charts(Vec<Chart>),
}

/// A table that a browser can sort, and that says so if it is cut short.
pub struct Listing {
    pub header: &'static [&'static str],
    /// The columns that a phone leaves out.
    pub minor: &'static [&'static str],
    pub rows: Vec<Row>,
    /// How many rows there are, with those that are not shown.
    pub whole: usize,
}

pub struct Row {
    pub link: Option<String>,
    pub cells: Vec<Cell>,
}

pub struct Cell {
    pub text: String,
    /// What it is sorted by, if not by its text.
    pub value: Option<f64>,
    /// The ids in its text, each with its kind. A browser copies one with a click.
    pub ids: Vec<(&'static str, String)>,
}

impl Cell {
    pub fn text(text: &str) -> Self {
        Cell { text: text.to_owned(), value: None, ids: Vec::new() }
    }

    pub fn number(text: String, value: f64) -> Self {
        Cell { text, value: Some(value), ids: Vec::new() }
    }

    pub fn count(count: u64) -> Self {
        Cell::number(text::count(count), count as f64)
    }
}

impl Listing {
    pub(super) fn cut_note(&self) -> Option<String> {
        let shown = self.rows.len();
        (shown < self.whole)
            .then(|| format!("These are the first {shown} of {}.", text::count(self.whole as u64)))
    }

    /// Plain text cannot be sorted, so it gets an ordinary table.
    fn plain(&self) -> Vec<Block> {
        let texts = |row: &Row| row.cells.iter().map(|cell| cell.text.clone()).collect::<Vec<String>>();
        let table = Block::table(self.header, self.rows.iter().map(texts));
        [table].into_iter().chain(self.cut_note().map(Block::Text)).collect()
    }
}

impl Block {
    pub fn table<R: Into<Vec<String>>>(header: &[&str], rows: impl IntoIterator<Item = R>) -> Block {
        let header = header.iter().map(|cell| (*cell).to_owned()).collect();
        Block::Table(std::iter::once(header).chain(rows.into_iter().map(Into::into)).collect())
    }
}

impl Finding {
    /// The claim, with whether it goes on.
    pub(super) fn title(&self) -> String {
        match (self.goes_on(), self.incident.ended) {
            (true, _) => format!("Going on: {}", self.claim),
            (false, Some(_)) => format!("Over: {}", self.claim),
            (false, None) => self.claim.clone(),
        }
    }

    /// The sum that is its evidence, before beside during. The first row is the header.
    pub(super) fn sum(&self) -> Option<Vec<Vec<String>>> {
        let row = |term: &Term| {
            vec![term.part.name().to_owned(), text::time_or_dash(term.before), text::time(term.during)]
        };
        let header = ["the mean request", "before", "during"].map(str::to_owned).into();
        let terms = &self.incident.terms;
        (!terms.is_empty()).then(|| std::iter::once(header).chain(terms.iter().map(row)).collect())
    }

    pub(super) fn settings(&self) -> Option<&str> {
        self.culprit.as_ref()?.settings.as_deref()
    }

    pub(super) fn parts(&self) -> [(&'static str, &str); 5] {
        [
            ("Impact", &self.impact),
            ("Cause", &self.cause),
            ("Evidence", &self.evidence),
            ("Action", &self.action),
            ("Confidence", self.confidence),
        ]
    }
}

pub struct Page {
    pub title: &'static str,
    pub blocks: Vec<Block>,
}

impl Page {
    fn plain_blocks(self) -> Vec<Block> {
        let plain =
            |block: Block| if let Block::Listing(listing) = block { listing.plain() } else { vec![block] };
        self.blocks.into_iter().flat_map(plain).collect()
    }

    pub fn text(self) -> String {
        let wrap = |first: &str, words: &str| {
            let indent = " ".repeat(first.chars().count());
            let options = textwrap::Options::new(WIDTH)
                .initial_indent(first)
                .subsequent_indent(&indent)
                .break_words(false);
            textwrap::fill(
                &text::printable(words),
                options.word_splitter(textwrap::WordSplitter::NoHyphenation),
            ) + "\n"
        };
        let finding = |(number, finding): (u32, &Finding)| {
            let parts: String = finding
                .parts()
                .map(|(name, words)| {
                    wrap(&format!("     {name:<12}"), &with_code(name, words, str::to_owned, str::to_owned))
                })
                .concat();
            let sum =
                finding.sum().map(|rows| format!("\n{}", textwrap::indent(&text::columns(&rows), "   ")));
            let settings = finding.settings().map(|lines| format!("\n{}", textwrap::indent(lines, "     ")));
            wrap(&format!("{number:>3}. "), &finding.title())
                + &parts
                + &sum.unwrap_or_default()
                + &settings.unwrap_or_default()
        };
        let blocks = self.plain_blocks();
        let blocks = blocks.iter().filter_map(|block| {
            Some(match block {
                Block::Heading(words) => format!("{}\n", words.to_uppercase()),
                Block::Text(words) | Block::Verdict(_, words) => wrap("  ", words),
                Block::List(items) => items.iter().map(|item| wrap("  - ", item)).collect(),
                Block::Table(rows) => text::columns(rows),
                Block::Shares(parts) => {
                    text::columns(&parts.iter().map(share_row).collect::<Vec<Vec<String>>>())
                }
                Block::Findings(all) => (1..).zip(all).map(finding).collect::<Vec<String>>().join("\n"),
                Block::Charts(_) | Block::Listing(_) => return None,
            })
        });
        blocks.collect::<Vec<String>>().join("\n")
    }

    pub fn markdown(self) -> String {
        let title = format!("# {}\n", self.title);
        let row = |cells: &Vec<String>| {
            format!("| {} |\n", cells.iter().map(|cell| escape(cell)).collect::<Vec<String>>().join(" | "))
        };
        let table = |rows: &[Vec<String>]| {
            let (header, body) = rows.split_first()?;
            let rule = "--:|".repeat(header.len() - 1);
            Some(format!("{}|---|{rule}\n{}", row(header), body.iter().map(row).collect::<String>()))
        };
        let finding = |finding: &Finding| {
            let parts = finding.parts().map(|(name, words)| {
                format!("- **{name}:** {}\n", with_code(name, words, escape, |code| format!("`{code}`")))
            });
            let settings = finding.settings().map(|lines| format!("\n```toml\n{lines}```\n"));
            let sum = finding.sum().and_then(|rows| table(&rows)).map(|table| format!("\n{table}"));
            let rest = sum.unwrap_or_default() + &settings.unwrap_or_default();
            format!("### {}\n\n{}{rest}", escape(&finding.title()), parts.concat())
        };
        let blocks = self.plain_blocks();
        let blocks = blocks.iter().filter_map(|block| {
            Some(match block {
                Block::Heading(words) => format!("## {words}\n"),
                Block::Text(words) => format!("{}\n", escape(words)),
                Block::Verdict(_, words) => format!("**{}**\n", escape(words)),
                Block::List(items) => items.iter().map(|item| format!("- {}\n", escape(item))).collect(),
                Block::Table(rows) => table(rows)?,
                Block::Shares(parts) => parts
                    .iter()
                    .map(|(name, amount, share)| {
                        format!("- {}: {amount} ({})\n", escape(name), text::percent(*share))
                    })
                    .collect(),
                Block::Findings(all) => all.iter().map(finding).collect::<Vec<String>>().join("\n"),
                Block::Charts(_) | Block::Listing(_) => return None,
            })
        });
        std::iter::once(title).chain(blocks).collect::<Vec<String>>().join("\n")
    }
}

/// Only an action has backticks of ours. In any other part of a finding, they are users' text.
pub(super) fn with_code(
    part: &str,
    words: &str,
    plain: fn(&str) -> String,
    code: fn(&str) -> String,
) -> String {
    if part != "Action" {
        return plain(words);
    }
    words.split('`').zip([plain, code].into_iter().cycle()).map(|(piece, show)| show(piece)).collect()
}

fn share_row((name, amount, share): &(String, String, f64)) -> Vec<String> {
    vec![name.clone(), amount.clone(), text::percent(*share)]
}

fn escape(words: &str) -> String {
    let is_markup = |each: char| "\\`*_[]<>|&#~$".contains(each);
    text::printable(words)
        .chars()
        .flat_map(|each| is_markup(each).then_some('\\').into_iter().chain([each]))
        .collect()
}
