//! Why an automatic limit changed.

use crate::base::time::Nanos;
use crate::measure::labels;

labels! {
    Why {
        Overload = "overload",
        RoomToSpare = "room_to_spare",
        MoreThroughput = "more_throughput",
        MoreEndpoints = "more_endpoints",
        OnlyLatency = "only_latency",
        Shrunk = "shrunk",
        NoPool = "no_pool",
        Over = "over",
    }
}

impl Why {
    pub fn description(self) -> &'static str {
        match self {
            Why::Overload => "set, because a backlog grew while the service answered no faster",
            Why::RoomToSpare => "raised, because replies are well within the objective",
            Why::MoreThroughput => "raised, because more requests at once brought more replies",
            Why::MoreEndpoints => "raised, because more endpoints have come under it",
            Why::OnlyLatency => "lowered, because more requests at once only made replies slower",
            Why::Shrunk => "lowered, because the service answers fewer requests than it did",
            Why::NoPool => "lifted, because the service is just as slow with fewer requests",
            Why::Over => "lifted, because the overload is over",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub at: Nanos,
    /// The limit from then on.
    pub limit: Option<usize>,
    pub why: Why,
}
