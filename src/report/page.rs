//! What a report says, apart from its format, and the two formats that are plain text.

use super::charts::Chart;
use super::findings::Finding;
use crate::text;

const WIDTH: usize = 110;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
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
    /// Each part's name, amount and share.
    Shares(Vec<(String, String, f64)>),
    Findings(Vec<Finding>),
    /// Only HTML has them.
    Charts(Vec<Chart>),
}

impl Block {
    pub fn table<R: Into<Vec<String>>>(header: &[&str], rows: impl IntoIterator<Item = R>) -> Block {
        let header = header.iter().map(|cell| (*cell).to_owned()).collect();
        Block::Table(std::iter::once(header).chain(rows.into_iter().map(Into::into)).collect())
    }
}

impl Finding {
    pub(super) fn parts(&self) -> [(&'static str, &str); 5] {
        [
            ("Evidence", &self.evidence),
            ("Cause", &self.cause),
            ("Impact", &self.impact),
            ("Action", &self.action),
            ("Confidence", self.confidence),
        ]
    }
}

pub struct Page {
    pub(super) title: &'static str,
    pub(super) blocks: Vec<Block>,
}

impl Page {
    pub fn text(&self) -> String {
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
            let parts: String =
                finding.parts().map(|(name, words)| wrap(&format!("     {name:<12}"), words)).concat();
            wrap(&format!("{number:>3}. "), &finding.claim) + &parts
        };
        let blocks = self.blocks.iter().filter_map(|block| {
            Some(match block {
                Block::Heading(words) => format!("{}\n", words.to_uppercase()),
                Block::Text(words) | Block::Verdict(_, words) => wrap("  ", words),
                Block::List(items) => items.iter().map(|item| wrap("  - ", item)).collect(),
                Block::Table(rows) => text::columns(rows),
                Block::Shares(parts) => {
                    text::columns(&parts.iter().map(share_row).collect::<Vec<Vec<String>>>())
                }
                Block::Findings(all) => (1..).zip(all).map(finding).collect::<Vec<String>>().join("\n"),
                Block::Charts(_) => return None,
            })
        });
        blocks.collect::<Vec<String>>().join("\n")
    }

    pub fn markdown(&self) -> String {
        let row = |cells: &Vec<String>| {
            format!("| {} |\n", cells.iter().map(|cell| escape(cell)).collect::<Vec<String>>().join(" | "))
        };
        let finding = |finding: &Finding| {
            let parts = finding.parts().map(|(name, words)| format!("- **{name}:** {}\n", escape(words)));
            format!("### {}\n\n{}", escape(&finding.claim), parts.concat())
        };
        let blocks = self.blocks.iter().filter_map(|block| {
            Some(match block {
                Block::Heading(words) => format!("## {words}\n"),
                Block::Text(words) => format!("{}\n", escape(words)),
                Block::Verdict(_, words) => format!("**{}**\n", escape(words)),
                Block::List(items) => items.iter().map(|item| format!("- {}\n", escape(item))).collect(),
                Block::Table(rows) => {
                    let (header, body) = rows.split_first()?;
                    format!(
                        "{}|---|{}\n{}",
                        row(header),
                        "--:|".repeat(header.len() - 1),
                        body.iter().map(row).collect::<String>()
                    )
                }
                Block::Shares(parts) => parts
                    .iter()
                    .map(share_row)
                    .map(|part| format!("- {}: {} ({})\n", escape(&part[0]), part[1], part[2]))
                    .collect(),
                Block::Findings(all) => all.iter().map(finding).collect::<Vec<String>>().join("\n"),
                Block::Charts(_) => return None,
            })
        });
        std::iter::once(format!("# {}\n", self.title)).chain(blocks).collect::<Vec<String>>().join("\n")
    }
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
