//! What one HTTP/1 client sends, and how it ends.

use arbitrary::{Result, Unstructured};

use super::super::pieces::Pieces;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// It waits for its replies, and then closes.
    Stays,
    /// It closes its sending side with its last byte, and reads on.
    HalfCloses,
    /// It closes both sides with its last byte.
    Closes,
    /// It closes both sides after a pause.
    Leaves,
    Resets,
}

#[derive(Debug)]
pub struct Script {
    pub pieces: Pieces,
    pub ending: Ending,
}

const KINDS: &[&str] = &["plain", "plain", "early", "early", "denied", "refused", "slow", "large", "chunked"];
const EARLY_KINDS: &[&str] = &["early", "denied", "refused"];
const TARGET_ENDS: &[&str] = &["", "", "", "?a=1", "/<a", "?<", "/_<#<"];
const BODY_PARTS: &[&str] = &[
    "GET /plain/smuggled HTTP/1.1\r\nHost: a\r\n\r\n",
    "POST /plain/smuggled< HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\n",
    "0\r\n\r\n",
    "\r\n",
    "\n\n",
    "text",
];
/// This is more than the proxy reads at once.
const LONG_PART: usize = 20_000;

impl Script {
    pub fn generate(input: &mut Unstructured) -> Result<Self> {
        use Ending::*;
        let ending = *input.choose(&[Stays, Stays, Stays, HalfCloses, HalfCloses, Closes, Leaves, Resets])?;
        let mut pieces = Pieces::default();
        // Smuggling takes several replies in a row that come before their bodies, which chance alone seldom gives.
        let is_all_early = input.ratio(1, 4)?;
        for number in 0..input.int_in_range(1..=5)? {
            add_request(input, &mut pieces, number, is_all_early)?;
        }
        if input.ratio(1, 4)? {
            damage(input, &mut pieces.bytes)?;
        }
        pieces.cut_anywhere(input)?;
        // A half-close counts from the request's last byte, and on a busy machine any pause can be too long for one.
        if ending == HalfCloses {
            pieces.hurry_last_lines();
        }
        Ok(Script { pieces, ending })
    }
}

fn add_request(input: &mut Unstructured, pieces: &mut Pieces, number: u8, is_early: bool) -> Result<()> {
    let method = *input.choose(&["POST", "POST", "POST", "PUT", "GET", "HEAD"])?;
    let origin = if input.ratio(1, 10)? { "http://a" } else { "" };
    let kind = input.choose(if is_early { EARLY_KINDS } else { KINDS })?;
    let end = input.choose(TARGET_ENDS)?;
    let version = if input.ratio(1, 20)? { "1.0\r\nConnection: keep-alive" } else { "1.1" };
    let mut head = format!("{method} {origin}/{kind}/{number}{end} HTTP/{version}\r\nHost: a\r\n");
    for (rarity, fields) in [
        (8, "Expect: 100-continue\r\n"),
        (20, "Connection: close\r\n"),
        (15, "Connection: upgrade\r\nUpgrade: echo\r\n"),
        (15, "Connection: upgrade\r\nUpgrade: declined\r\n"),
    ] {
        head += if input.ratio(1, rarity)? { fields } else { "" };
    }
    let parts = (0..input.int_in_range(0..=3)?).map(|_| body_part(input)).collect::<Result<Vec<String>>>()?;
    let (framing, body) = match input.int_in_range(0..=if is_early { 8 } else { 15 })? {
        0..=7 => (format!("Content-Length: {}\r\n", parts.concat().len()), parts),
        8..=11 => ("Transfer-Encoding: chunked\r\n".to_owned(), chunks(input, &parts)?),
        12 => ("Content-Length: 4\r\nTransfer-Encoding: chunked\r\n".to_owned(), chunks(input, &parts)?),
        _ => (String::new(), Vec::new()),
    };
    let head = format!("{head}{framing}\r\n");
    pieces.push(if input.ratio(1, 15)? { head.replace("\r\n", "\n") } else { head });
    pieces.maybe_cut(input, if is_early { 1 } else { 2 })?;
    for part in body {
        pieces.push(part);
        pieces.maybe_cut(input, 8)?;
    }
    pieces.push(input.choose(&["", "", "", "", "", "\r\n", "\n\r\n"])?);
    pieces.maybe_cut(input, 6)
}

fn body_part(input: &mut Unstructured) -> Result<String> {
    Ok(if input.ratio(1, 15)? { "x".repeat(LONG_PART) } else { (*input.choose(BODY_PARTS)?).to_owned() })
}

fn chunks(input: &mut Unstructured, parts: &[String]) -> Result<Vec<String>> {
    let mut chunks = Vec::new();
    for part in parts {
        let (zeros, extension) = (input.choose(&["", "", "00"])?, input.choose(&["", "", ";a=0", " "])?);
        chunks.push(format!("{zeros}{:x}{extension}\r\n{part}\r\n", part.len()));
    }
    chunks.push((*input.choose(&["0\r\n\r\n", "000;a\r\n\r\n", "0\r\nX-Sum: 1\r\n\r\n"])?).to_owned());
    Ok(chunks)
}

fn damage(input: &mut Unstructured, bytes: &mut Vec<u8>) -> Result<()> {
    for _ in 0..input.int_in_range(1..=3)? {
        let Ok(position) = input.choose_index(bytes.len()) else { break };
        let byte = match input.ratio(1, 2)? {
            true => *input.choose(b"\r\n 0:;,\t")?,
            // The witness can stand in for only one of the bytes that hyper refuses in a target.
            false => match input.arbitrary()? {
                b'"' | b'>' | b'`' | 0x80.. => b'<',
                byte => byte,
            },
        };
        match input.int_in_range(0..=3)? {
            0 => bytes.insert(position, byte),
            1 => bytes[position] = byte,
            2 => drop(bytes.remove(position)),
            _ => bytes.truncate(position),
        }
    }
    Ok(())
}
