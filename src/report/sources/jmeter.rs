//! The rows of JMeter's results that repeat the time of other rows.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use super::reading::Reading;

const TRANSACTION_MESSAGE: &str = "Number of samples in transaction";
/// Threads come and go in a long test, so all are forgotten once their names and labels take this many bytes.
const MOST_REMEMBERED: usize = 16 << 20;

/// A thread's latest request.
struct Parent {
    label: String,
    has_children: bool,
}

#[derive(Default)]
pub struct Repeats {
    label: usize,
    thread: Option<usize>,
    message: Option<usize>,
    data_type: Option<usize>,
    url: Option<usize>,
    parents: HashMap<String, Parent>,
    remembered: usize,
    transactions: u64,
    sub_results: u64,
}

impl Repeats {
    /// `None` unless the header is JMeter's.
    pub fn of(header: &[String]) -> Option<Self> {
        let column = |name: &str| header.iter().position(|cell| cell.eq_ignore_ascii_case(name));
        column("elapsed")?;
        Some(Repeats {
            label: column("label")?,
            thread: column("threadName"),
            message: column("responseMessage"),
            data_type: column("dataType"),
            url: column("URL"),
            ..Repeats::default()
        })
    }

    /// Takes each row in order, and says whether it is one to leave out.
    pub fn is_repeat(&mut self, cells: &[String]) -> bool {
        let cell = |index: Option<usize>| Some(cells.get(index?).map_or("", String::as_str));
        // A transaction that was cut short has no message, but still has neither a URL nor a type.
        let is_transaction = cell(self.message)
            .is_some_and(|message| message.starts_with(TRANSACTION_MESSAGE))
            || (cell(self.url) == Some("null") && cell(self.data_type) == Some(""));
        if is_transaction {
            self.transactions += 1;
            return true;
        }
        let thread = cell(self.thread).unwrap_or_default();
        let label = cell(Some(self.label)).unwrap_or_default();
        if let Some(parent) = self.parents.get_mut(thread).filter(|parent| parent.has_child(label)) {
            parent.has_children = true;
            self.sub_results += 1;
            return true;
        }
        self.remember(thread, label);
        false
    }

    fn remember(&mut self, thread: &str, label: &str) {
        if self.remembered > MOST_REMEMBERED {
            self.parents.clear();
            self.remembered = 0;
        }
        let parent = Parent { label: label.to_owned(), has_children: false };
        self.remembered += thread.len() + label.len();
        if let Some(earlier) = self.parents.insert(thread.to_owned(), parent) {
            self.remembered -= thread.len() + earlier.label.len();
        }
    }

    pub fn finish(&self, reading: &mut Reading<'_>) -> Result<()> {
        ensure!(
            self.transactions == 0 || reading.source.summary.tally.requests() > 0,
            "it holds JMeter's transactions without their requests; untick \"Generate parent sample\", or save sub-results"
        );
        if self.transactions > 0 {
            reading.note(&format!(
                "{} of JMeter's rows are transactions, which add up other rows, and were left out.",
                self.transactions
            ));
        }
        if self.sub_results > 0 {
            reading.note(&format!("{} of JMeter's rows are redirects or embedded resources, whose time is in their request's row, and were left out.", self.sub_results));
        }
        if self.message.is_none() && self.url.zip(self.data_type).is_none() {
            reading.note(
                "it has no column responseMessage, so JMeter's transactions cannot be told from requests.",
            );
        }
        Ok(())
    }
}

impl Parent {
    /// JMeter labels them `LABEL-0`, `LABEL-1` and `LABEL-1-0`. A sampler of its own named `LABEL-1` follows no `-0`.
    fn has_child(&self, label: &str) -> bool {
        let Some(numbers) = label.strip_prefix(&self.label).and_then(|rest| rest.strip_prefix('-')) else {
            return false;
        };
        numbers == "0"
            || (self.has_children && numbers.split('-').all(|number| number.parse::<u32>().is_ok()))
    }
}
