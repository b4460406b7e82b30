//! Blocks as HTML. All text goes through `escape`.

use super::page::{Block, Listing, Page, Row, Tone, with_code};
use crate::base::text;
use crate::diagnose::findings::Finding;
use crate::diagnose::verdict::Timeline;
use crate::report::web;

const ROWS_IN_VIEW: usize = 12;

impl Page {
    /// One file, which needs no other.
    pub fn html(&self) -> String {
        let title = self.title;
        let body = fragment(&self.blocks);
        let now = Timeline::moment(jiff::Timestamp::now().as_second());
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>{}</style>\n</head>\n<body>\n<main class=\"report\">\n<h1>{title}</h1>\n{body}<footer>Written at {now}. All times are in UTC.</footer>\n</main>\n\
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
        Block::Table(rows) => table(rows),
        Block::Listing(sortable) => listing(sortable),
        Block::Shares(parts) => {
            format!("<table class=\"shares\">{}</table>", parts.iter().map(share).collect::<String>())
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

fn table(rows: &[Vec<String>]) -> String {
    let rows = rows.iter().enumerate().map(|(index, cells)| {
        let kind = if index == 0 { "th" } else { "td" };
        format!("<tr>{}</tr>", cells.iter().map(|cell| tag(kind, cell)).collect::<String>())
    });
    format!("<div class=\"table\"><table>{}</table></div>", rows.collect::<String>())
}

fn share((name, amount, share): &(String, String, f64)) -> String {
    let name = escape(name);
    let bar = format!("<td><progress value=\"{share:.4}\"></progress></td>");
    format!(
        "<tr data-part=\"{name}\"><td>{name}</td>{bar}{}{}</tr>",
        tag("td", amount),
        tag("td", &text::percent(*share))
    )
}

fn listing(listing: &Listing) -> String {
    let class = |title: &str| match title {
        "ids" => " class=\"ids\"",
        _ if listing.minor.contains(&title) => " class=\"minor\"",
        _ => "",
    };
    // Many browsers hide their scroll bars, so a table that scrolls says so.
    let rows = listing.rows.len();
    let scrolls = if rows > ROWS_IN_VIEW {
        format!("<p class=\"scrolls\">Scroll for all {rows} rows.</p>")
    } else {
        String::new()
    };
    let heading = |title: &&str| format!("<th{}>{}</th>", class(title), tag("button", title));
    let row = |row: &Row| {
        let cells = row.cells.iter().zip(listing.header).enumerate().map(|(column, (cell, title))| {
            let value = cell.value.map_or(String::new(), |value| format!(" data-value=\"{value}\""));
            let content = match row.link.as_ref().filter(|_| column == 0) {
                Some(link) => format!("<a href=\"{}\">{}</a>", escape(link), escape(&cell.text)),
                None if !cell.ids.is_empty() => {
                    cell.ids.iter().map(copyable).collect::<Vec<String>>().join(", ")
                }
                None => escape(&cell.text),
            };
            format!("<td{}{value}>{content}</td>", class(title))
        });
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    format!(
        "<div class=\"table listing\"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>{scrolls}{}",
        listing.header.iter().map(heading).collect::<String>(),
        listing.rows.iter().map(row).collect::<String>(),
        listing.cut_note().map_or(String::new(), |note| tag("p", &note))
    )
}

fn copyable((kind, id): &(&str, String)) -> String {
    format!("{kind} <button class=\"copy\" title=\"Copy\">{}</button>", escape(id))
}

fn finding(finding: &Finding) -> String {
    let part = |(name, words): (&str, &str)| {
        format!("{}<dd>{}</dd>", tag("dt", name), with_code(name, words, escape, |code| tag("code", code)))
    };
    let parts = finding.parts().map(part);
    let sum = finding.sum().map(|rows| table(&rows)).unwrap_or_default();
    let class = if finding.goes_on() { "finding bad" } else { "finding" };
    let settings = finding.settings().map(|lines| tag("pre", lines)).unwrap_or_default();
    format!(
        "<article class=\"{class}\">{}<dl>{}</dl>{sum}{settings}</article>",
        tag("h3", &finding.title()),
        parts.concat()
    )
}

fn tag(name: &str, words: &str) -> String {
    format!("<{name}>{}</{name}>", escape(words))
}

fn escape(words: &str) -> String {
    words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
