//! What a finding is about.

use crate::measure::labels;

labels! {
    Kind {
        SlowDependency = "slow_dependency",
        MoreCalls = "more_calls",
        DependencyPoolFull = "dependency_pool_full",
        DependencyUnreachable = "dependency_unreachable",
        MoreLoad = "more_load",
        OutOfCpu = "out_of_cpu",
        Throttled = "throttled",
        ServicePaused = "service_paused",
        HiddenQueue = "hidden_queue",
        SaturatedPool = "saturated_pool",
        StalledProxy = "stalled_proxy",
        Shedding = "shedding",
        ServiceDown = "service_down",
        FailingService = "failing_service",
        BrokenStreams = "broken_streams",
        HangingRequests = "hanging_requests",
        SlowerService = "slower_service",
        SlowEndpoint = "slow_endpoint",
        SteadyMisses = "steady_misses",
        BadInstance = "bad_instance",
        CallersGivingUp = "callers_giving_up",
        Rejections = "rejections",
        SlowUploads = "slow_uploads",
        SlowDownloads = "slow_downloads",
        LongReplies = "long_replies",
    }
}

impl Kind {
    /// The kinds that one instance's incident can have.
    pub fn of_one_instance() -> impl Iterator<Item = Kind> {
        Kind::ALL.into_iter().take_while(|kind| *kind != Kind::BadInstance)
    }

    /// Whether it says only what suffers, because no cause was measured.
    pub fn is_unexplained(self) -> bool {
        matches!(self, Kind::HangingRequests | Kind::SlowerService | Kind::SlowEndpoint | Kind::SteadyMisses)
    }
}
