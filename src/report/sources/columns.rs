//! Finds out what the columns of a table hold.

use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;

use super::heading::{DURATIONS, Heading};
use super::options::Options;
use super::refusals;
use super::shape::Shape;
use crate::base::time::{MILLISECOND, Nanos, SECOND};

const STATUSES: [&str; 6] = ["status", "statuscode", "code", "responsecode", "httpstatus", "httpcode"];
const GRPC_STATUSES: [&str; 2] = ["grpcstatus", "grpccode"];

#[derive(Debug, Default)]
pub struct Columns {
    pub width: usize,
    pub duration: usize,
    pub unit: Option<Nanos>,
    pub moment: Option<(usize, Option<Nanos>)>,
    /// The column of the date, where the moment is only a time of day.
    pub day: Option<usize>,
    pub status: Option<usize>,
    /// Whether the statuses are gRPC's.
    pub is_grpc: bool,
    /// It has no header and no column of statuses, but further columns, which may tell of failures.
    pub may_hide_status: bool,
    pub success: Option<usize>,
    /// The column of the metric's name in k6's CSV, which has a row for each metric.
    pub metric: Option<usize>,
    /// The metric that `--column` names, where it names no column.
    pub chosen_metric: Option<String>,
}

impl Columns {
    pub fn of(shape: &Shape, options: &Options) -> Result<Self> {
        let width = shape
            .header
            .as_ref()
            .map_or_else(|| shape.body.iter().map(|(_, cells)| cells.len()).fold(0, usize::max), Vec::len);
        ensure!(width >= shape.width, "its header has {width} cells, and its rows have {}", shape.width);
        let by_number =
            options.column.as_ref().and_then(|column| column.parse::<usize>().ok()?.checked_sub(1));
        ensure!(by_number.is_none_or(|index| index < width), "it has only {width} columns, counted from 1");
        if let Some(header) = &shape.header {
            return Columns::named(shape, header, by_number, options);
        }
        ensure!(
            options.column.is_none() || by_number.is_some(),
            "it has no header; give --column a number, from 1"
        );
        let is_filled = |index: &usize| {
            shape.body.iter().any(|(_, cells)| cells.get(*index).is_some_and(|cell| !cell.is_empty()))
        };
        let filled: Vec<usize> = (0..shape.width).filter(is_filled).collect();
        let duration = by_number.or(filled.last().copied().filter(|_| filled.len() <= 2));
        let duration = duration.with_context(|| {
            format!("it has {width} columns and no header; number the durations' with --column")
        })?;
        let moment = filled.first().filter(|first| **first != duration).map(|first| (*first, None));
        let width = if by_number.is_some() { width } else { shape.width };
        let others =
            || (0..width).filter(|index| *index != duration && moment.is_none_or(|(at, _)| at != *index));
        let status = only_status(shape, others(), |_| true)?;
        let may_hide_status = status.is_none() && others().any(|index| is_filled(&index));
        Ok(Columns {
            width,
            duration,
            unit: options.unit,
            moment,
            status,
            may_hide_status,
            ..Columns::default()
        })
    }

    fn named(shape: &Shape, header: &[String], by_number: Option<usize>, options: &Options) -> Result<Self> {
        let headings: Vec<Heading> = header.iter().map(|cell| Heading::of(cell)).collect();
        let named = |names: &[&str]| {
            names.iter().find_map(|name| headings.iter().position(|each| each.name == *name))
        };
        // The columns of JMeter, k6, hey and oha, whose headings name no unit.
        let known = [
            ("elapsed", "label", MILLISECOND),
            ("elapsed", "responsecode", MILLISECOND),
            ("metricvalue", "metricname", MILLISECOND),
            ("responsetime", "dnsdialup", SECOND),
            ("requestduration", "dnsdialup", SECOND),
        ];
        let known = known
            .into_iter()
            .find_map(|(duration, sign, unit)| named(&[sign]).and(named(&[duration])).zip(Some(unit)));
        let duration = by_number.or_else(|| match &options.column {
            Some(column) => header
                .iter()
                .position(|cell| cell.to_lowercase() == column.to_lowercase())
                .or_else(|| named(&[&Heading::of(column).name])),
            None => known.map(|(index, _)| index).or_else(|| only_duration(&headings)),
        });
        let metric = named(&["metricname"]);
        let chosen_metric = options.column.clone().filter(|_| duration.is_none() && metric.is_some());
        let duration = duration.or(chosen_metric.as_ref().and(named(&["metricvalue"])));
        refusals::check_table(shape, duration)?;
        let Some(duration) = duration else {
            bail!("choose the column of durations with --column; there are {}", header.join(", "))
        };
        let stated = headings[duration].unit;
        ensure!(
            options.unit.zip(stated).is_none_or(|(given, stated)| given == stated),
            "--unit contradicts the heading {:?}",
            header[duration]
        );
        let day = named(&["date"]).filter(|_| named(&["time"]).is_some_and(|time| time != duration));
        let is_moment = |(index, heading): &(usize, &Heading)| {
            ![Some(duration), day].contains(&Some(*index))
                && (heading.names_moments() || (*index == 0 && heading.name == "elapsed"))
        };
        let status = match named(&GRPC_STATUSES).or(named(&STATUSES)) {
            None => only_status(shape, (0..header.len()).filter(|index| *index != duration), |index| {
                ["status", "code", "result"].iter().any(|word| headings[index].name.contains(word))
            })?,
            named => named,
        };
        Ok(Columns {
            width: header.len(),
            duration,
            unit: stated.or(options.unit).or(known.map(|(_, unit)| unit)),
            moment: headings.iter().enumerate().find(is_moment).map(|(index, heading)| (index, heading.unit)),
            day,
            status,
            may_hide_status: false,
            is_grpc: named(&GRPC_STATUSES).is_some(),
            success: named(&["success"]),
            metric,
            chosen_metric,
        })
    }
}

/// The one column that holds nothing but HTTP statuses. Unless it `is_likely` to, it must have both successes and failures.
fn only_status(
    shape: &Shape,
    columns: impl Iterator<Item = usize>,
    is_likely: impl Fn(usize) -> bool,
) -> Result<Option<usize>> {
    let is_status = |cell: &str| {
        matches!(cell, "0" | "499")
            || cell.parse::<StatusCode>().is_ok_and(|code| code.canonical_reason().is_some())
    };
    let holds_statuses = |index: &usize| {
        let cells = || shape.body.iter().map(|(_, cells)| cells.get(*index).map_or("", String::as_str));
        let has_failure = cells().any(|cell| cell.starts_with('5'));
        let has_success = cells().any(|cell| cell == "200");
        cells().all(is_status)
            && if is_likely(*index) { cells().any(|cell| cell != "0") } else { has_success && has_failure }
    };
    match columns.filter(holds_statuses).collect::<Vec<usize>>()[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        [first, second, ..] => {
            bail!(
                "columns {} and {} may both hold statuses; head the one that callers got \"status\"",
                first + 1,
                second + 1
            )
        }
    }
}

/// The one heading that can be meant.
fn only_duration(headings: &[Heading]) -> Option<usize> {
    // In the first of several columns, `time_s` and `elapsed` say when, and elsewhere how long.
    let says_when = |index: usize, heading: &Heading| match heading.name.as_str() {
        "time" | "elapsed" => {
            index == 0
                && headings.len() > 1
                && headings.iter().skip(1).any(|each| each.names_durations() || each.unit.is_some())
        }
        _ => heading.names_moments(),
    };
    let possible = headings
        .iter()
        .enumerate()
        .filter(|(index, each)| (each.names_durations() || each.unit.is_some()) && !says_when(*index, each));
    let named: Vec<(usize, &Heading)> = possible.clone().filter(|(_, each)| each.names_durations()).collect();
    match (&named[..], &possible.collect::<Vec<(usize, &Heading)>>()[..]) {
        ([(index, only)], _) if DURATIONS.contains(&only.name.as_str()) => Some(*index),
        (_, [(index, _)]) => Some(*index),
        _ => (headings.len() == 1).then_some(0),
    }
}
