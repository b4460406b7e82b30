//! The running proxy, as the admin port sees it.

use crate::admin::export::Observation;
use crate::measure::PackedTimeline;
use crate::wire::token::AdminToken;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Totals,
    /// Also the endpoints and single requests.
    Details,
}

pub trait Monitored: 'static {
    /// Finds out what `observe` cannot learn without waiting.
    async fn refresh(&self);

    fn observe(&self, depth: Depth) -> Observation;

    /// The timeline of one route, or of all together.
    fn timeline(&self, route: Option<&str>) -> PackedTimeline;

    /// The error says what is wrong.
    fn health(&self) -> Result<(), &'static str>;

    async fn readiness(&self) -> Result<(), &'static str>;

    fn admin_token(&self) -> Option<&AdminToken>;

    /// Whether all requests have ended, and the process waits only for a last scrape.
    fn awaits_final_scrape(&self) -> bool;

    /// A scraper has received the whole of a scrape that began while one was awaited.
    fn note_final_scrape(&self);
}
