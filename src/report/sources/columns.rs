//! Finds out what the columns of a table hold.

use anyhow::{Context, Result, bail, ensure};

use super::Options;
use super::cells::{self, Number};
use crate::measure::{MILLISECOND, Nanos};

const DURATIONS: [&str; 9] = [
    "duration",
    "latency",
    "elapsed",
    "responsetime",
    "requesttime",
    "timetaken",
    "rt",
    "rtt",
    "metricvalue",
];
const MOMENTS: [&str; 12] = [
    "timestamp",
    "time",
    "t",
    "ts",
    "date",
    "datetime",
    "offset",
    "start",
    "starttime",
    "sincestart",
    "at",
    "second",
];
const STATUSES: [&str; 5] = ["status", "statuscode", "code", "responsecode", "httpstatus"];

#[derive(Debug)]
pub struct Columns {
    pub width: usize,
    pub duration: usize,
    pub unit: Option<Nanos>,
    pub moment: Option<(usize, Option<Nanos>)>,
    pub status: Option<usize>,
    /// In k6's CSV, which has a row for each metric.
    pub metric: Option<usize>,
}

/// A heading in lower case without its punctuation, and the unit that it names.
struct Heading {
    name: String,
    unit: Option<Nanos>,
}

impl Heading {
    fn of(cell: &str) -> Self {
        // Splits camelCase too.
        let (mut spaced, mut after_lower) = (String::new(), false);
        for each in cell.chars() {
            spaced.extend((after_lower && each.is_uppercase()).then_some(' '));
            spaced.push(if each.is_alphanumeric() { each } else { ' ' });
            after_lower = each.is_ascii_lowercase();
        }
        let spaced = spaced.to_lowercase();
        let words = spaced.split_whitespace().filter(|word| *word != "in");
        Heading {
            unit: words.clone().filter_map(cells::unit).next_back(),
            name: words.filter(|word| cells::unit(word).is_none()).collect(),
        }
    }
}

impl Columns {
    pub fn is_duration(heading: &str) -> bool {
        let heading = Heading::of(heading);
        heading.unit.is_some() && heading.name.len() < 4 || DURATIONS.contains(&heading.name.as_str())
    }

    pub fn of(header: Option<&[String]>, first_row: &[String], options: &Options) -> Result<Self> {
        let width = header.map_or(0, <[String]>::len).max(first_row.len());
        let by_number =
            options.column.as_ref().and_then(|column| column.parse::<usize>().ok()?.checked_sub(1));
        ensure!(by_number.is_none_or(|index| index < width), "it has only {width} columns, counted from 1");
        let Some(header) = header else {
            ensure!(
                options.column.is_none() || by_number.is_some(),
                "it has no header; give --column a number, from 1"
            );
            let filled: Vec<usize> = (0..width).filter(|index| !first_row[*index].is_empty()).collect();
            let duration = by_number.or(filled.last().copied().filter(|_| filled.len() <= 2));
            let duration = duration.with_context(|| {
                format!("it has {width} columns and no header; number the durations' with --column")
            })?;
            let moment = filled.first().filter(|first| **first != duration).map(|first| (*first, None));
            return Ok(Columns { width, duration, unit: options.unit, moment, status: None, metric: None });
        };
        let headings: Vec<Heading> = header.iter().map(|cell| Heading::of(cell)).collect();
        let named = |names: &[&str]| {
            names.iter().find_map(|name| headings.iter().position(|each| each.name == *name))
        };
        let (metric, is_jmeter) = (
            named(&["metricname"]),
            named(&["timestamp"]).and(named(&["elapsed"])).and(named(&["responsecode"])),
        );
        let duration = match (&options.column, by_number) {
            (_, Some(index)) => Some(index),
            (Some(column), None) => {
                let exact = header.iter().position(|cell| cell.to_lowercase() == column.to_lowercase());
                exact.or_else(|| named(&[&Heading::of(column).name]))
            }
            (None, None) => is_jmeter.and(named(&["elapsed"])).or_else(|| only_duration(&headings)),
        };
        let Some(duration) = duration else {
            bail!("choose the column of durations with --column; there are {}", header.join(", "))
        };
        let stated = headings.get(duration).and_then(|heading| heading.unit);
        ensure!(
            options.unit.zip(stated).is_none_or(|(given, stated)| given == stated),
            "--unit contradicts the heading {:?}",
            header[duration]
        );
        let is_moment = |(index, heading): &(usize, &Heading)| {
            let is_first_of_two =
                *index == 0 && width == 2 && Number::of(&first_row[0]).is_some() && heading.unit.is_some();
            *index != duration
                && (MOMENTS.contains(&heading.name.as_str())
                    || heading.name.ends_with("sincestart")
                    || is_first_of_two)
        };
        Ok(Columns {
            width,
            duration,
            unit: stated.or(options.unit).or(metric.or(is_jmeter).map(|_| MILLISECOND)),
            moment: headings.iter().enumerate().find(is_moment).map(|(index, heading)| (index, heading.unit)),
            status: named(&STATUSES),
            metric,
        })
    }
}

/// The one heading that can be meant.
fn only_duration(headings: &[Heading]) -> Option<usize> {
    let rules: [&dyn Fn(&Heading) -> bool; 4] = [
        &|heading| DURATIONS.contains(&heading.name.as_str()) && heading.name != "elapsed",
        &|heading| {
            heading.name.contains("duration") || heading.name.contains("latency") || heading.name == "elapsed"
        },
        &|heading| heading.unit.is_some() && !MOMENTS.contains(&heading.name.as_str()),
        &|_| headings.len() == 1,
    ];
    let matches = |rule: &dyn Fn(&Heading) -> bool| {
        (0..headings.len()).filter(|index| rule(&headings[*index])).collect::<Vec<usize>>()
    };
    match rules.into_iter().map(matches).find(|found| !found.is_empty())?[..] {
        [only] => Some(only),
        _ => None,
    }
}
