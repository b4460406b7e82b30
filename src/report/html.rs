//! Blocks as HTML. All text goes through `escape`.

use super::findings::Finding;
use super::page::{Block, Page, Tone};
use crate::{text, web};

impl Page {
    /// One file, which needs no other.
    pub fn html(&self) -> String {
        let title = self.title;
        let body = fragment(&self.blocks);
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>{}</style>\n</head>\n<body>\n<main class=\"report\">\n<h1>{title}</h1>\n{body}</main>\n\
             <script>{}\ndrawAll();</script>\n</body>\n</html>\n",
            web::STYLE,
            web::CHARTS
        )
    }
}

pub fn fragment(blocks: &[Block]) -> String {
    blocks.iter().map(|each| block(each) + "\n").collect()
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(words) => tag("h2", words),
        Block::Text(words) => tag("p", words),
        Block::Verdict(tone, words) => {
            let class = match tone {
                Tone::Good => "good",
                Tone::Bad => "bad",
                Tone::Neutral => "neutral",
            };
            format!("<p class=\"verdict {class}\">{}</p>", escape(words))
        }
        Block::List(items) => {
            format!("<ul>{}</ul>", items.iter().map(|item| tag("li", item)).collect::<String>())
        }
        Block::Table(rows) => {
            let row = |(index, cells): (usize, &Vec<String>)| {
                format!(
                    "<tr>{}</tr>",
                    cells
                        .iter()
                        .map(|cell| tag(if index == 0 { "th" } else { "td" }, cell))
                        .collect::<String>()
                )
            };
            format!(
                "<div class=\"table\"><table>{}</table></div>",
                rows.iter().enumerate().map(row).collect::<String>()
            )
        }
        Block::Shares(parts) => {
            let rows = parts.iter().map(|(name, amount, share)| {
let cells = tag("td", amount) + &tag("td", &text::percent(*share));
let name = escape(name);
                format!("<tr data-part=\"{name}\"><td>{name}</td><td><progress value=\"{share:.4}\"></progress></td>{cells}</tr>")
            });
            format!("<table class=\"shares\">{}</table>", rows.collect::<String>())
        }
        Block::Findings(all) => all.iter().map(finding).collect(),
        Block::Charts(charts) => {
            let figures = charts.iter().map(|chart| {
                let data = escape(&serde_json::to_string(chart).unwrap_or_default());
                format!(
                    "<figure>{}<div data-chart=\"{data}\"></div></figure>",
                    tag("figcaption", chart.title)
                )
            });
            format!("<div class=\"charts\">{}</div>", figures.collect::<String>())
        }
    }
}

fn finding(finding: &Finding) -> String {
    let parts = finding.parts().map(|(name, words)| tag("dt", name) + &tag("dd", words));
    format!("<article class=\"finding\">{}<dl>{}</dl></article>", tag("h3", &finding.claim), parts.concat())
}

fn tag(name: &str, words: &str) -> String {
    format!("<{name}>{}</{name}>", escape(words))
}

fn escape(words: &str) -> String {
    words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
