//! Reads nginx's `log_format` and Apache's `LogFormat`.

use anyhow::{Context, Result, bail, ensure};

use super::line::Field;
use super::pattern::Pattern;
use crate::base::time::{MICROSECOND, MILLISECOND, SECOND};

/// nginx stamps a request's end.
pub fn nginx_variable(name: &str) -> Field {
    match name {
        "remote_addr" => Field::Client,
        "http_x_forwarded_for" => Field::ForwardedFor,
        "time_local" | "time_iso8601" | "msec" => Field::End,
        "request" => Field::Request,
        "request_method" => Field::Method,
        "request_uri" => Field::Target,
        "uri" => Field::Path,
        "status" => Field::Status,
        "request_time" => Field::Duration(SECOND),
        "upstream_response_time" => Field::UpstreamTimes,
        "request_id" | "req_id" | "http_x_request_id" => Field::RequestId,
        _ if name.starts_with("upstream_") => Field::UpstreamList,
        _ => Field::Ignored,
    }
}

/// Apache stamps its start.
fn apache_directive(letter: char, argument: &str) -> Field {
    match (letter, argument.to_lowercase().as_str()) {
        ('h' | 'a', _) => Field::Client,
        ('i', "x-forwarded-for") => Field::ForwardedFor,
        ('i', "x-request-id") => Field::RequestId,
        ('t', "" | "sec" | "msec" | "usec" | "begin:sec" | "begin:msec" | "begin:usec") => Field::Start,
        ('t', "end:sec" | "end:msec" | "end:usec") => Field::End,
        ('r', _) => Field::Request,
        ('m', _) => Field::Method,
        ('U', _) => Field::Target,
        ('s', _) => Field::Status,
        ('D', _) | ('T', "us") => Field::Duration(MICROSECOND),
        ('T', "ms") => Field::Duration(MILLISECOND),
        _ => Field::Ignored,
    }
}

/// Takes the format alone, or the whole directive as it stands in a configuration.
pub fn parse(text: &str) -> Result<Pattern> {
    let text = text.trim();
    let format = match text.split_whitespace().next() {
        Some("log_format") => quoted(text, if text.contains('\'') { '\'' } else { '"' }),
        Some("LogFormat") => quoted(text, '"'),
        _ if text.starts_with('\'') => quoted(text, '\''),
        _ => text.to_owned(),
    };
    let format = format.replace("\\\"", "\"").replace("\\t", "\t");
    if format.contains('$') { with_variables(&format, nginx_variable) } else { with_directives(&format) }
}

/// Joins the pieces that stand between such quotes.
fn quoted(text: &str, quote: char) -> String {
    let ends = text.match_indices(quote).map(|(at, _)| at).filter(|at| !text[..*at].ends_with('\\'));
    ends.collect::<Vec<usize>>().chunks_exact(2).map(|pair| &text[pair[0] + 1..pair[1]]).collect()
}

pub fn with_variables(format: &str, field_of: impl Fn(&str) -> Field) -> Result<Pattern> {
    let mut pieces = format.split('$');
    let mut pattern = Pattern { first: pieces.next().unwrap_or_default().to_owned(), fields: Vec::new() };
    for piece in pieces {
        let (name, after) = match piece.strip_prefix('{') {
            Some(braced) => braced.split_once('}').context("a ${ has no }")?,
            None => piece.split_at(
                piece.find(|each: char| !each.is_alphanumeric() && each != '_').unwrap_or(piece.len()),
            ),
        };
        ensure!(!name.is_empty(), "a $ has no name");
        // A query is read together with its path.
        if let ("args" | "query_string", Some((Field::Path, between))) = (name, pattern.fields.last_mut())
            && between == "?"
        {
            between.clear();
        }
        add(&mut pattern, field_of(name), after)?;
    }
    Ok(pattern)
}

fn with_directives(format: &str) -> Result<Pattern> {
    let mut pieces = format.split('%');
    let mut pattern = Pattern { first: pieces.next().unwrap_or_default().to_owned(), fields: Vec::new() };
    while let Some(piece) = pieces.next() {
        let mut piece =
            piece.trim_start_matches(|each: char| each.is_ascii_digit() || "<>!,".contains(each)).to_owned();
        // A layout of the time has signs of its own.
        while piece.starts_with('{') && !piece.contains('}') {
            piece = [&piece, pieces.next().context("a %{ has no }")?].join("%");
        }
        let (argument, rest) =
            piece.strip_prefix('{').and_then(|rest| rest.split_once('}')).unwrap_or(("", &piece));
        let mut after = rest.chars();
        match (after.next(), argument) {
            (None, _) => {
                add(&mut pattern, Field::Ignored, &["%", pieces.next().unwrap_or_default()].concat())?
            }
            (Some('^'), _) => add(&mut pattern, Field::Ignored, after.as_str().get(2..).unwrap_or_default())?,
            (Some('t'), "") => {
                pattern.fields.last_mut().map_or(&mut pattern.first, |(_, before)| before).push('[');
                add(&mut pattern, Field::Start, &["]", after.as_str()].concat())?;
            }
            (Some(letter), _) => add(&mut pattern, apache_directive(letter, argument), after.as_str())?,
        }
    }
    ensure!(!pattern.fields.is_empty(), "it has neither nginx's $variables nor Apache's %directives");
    Ok(pattern)
}

/// Two fields with nothing between them are read as one, as `$uri$is_args$args` is.
fn add(pattern: &mut Pattern, field: Field, after: &str) -> Result<()> {
    let field = match (pattern.fields.pop_if(|(_, after)| after.is_empty()), field) {
        (None | Some((Field::Ignored, _)), field) => field,
        (Some((earlier, _)), Field::Ignored) => earlier,
        _ => bail!("two fields have nothing between them"),
    };
    pattern.fields.push((field, after.to_owned()));
    Ok(())
}
