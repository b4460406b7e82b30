//! The series about what the service and the system have left to give.

use super::family::{Families, labels};
use crate::diagnose::capacity::{CpuLoad, Estimate, Figure};
use crate::measure::host::{AcceptQueue, Figures, Process, ServiceCpu};

/// The series that exist only where their figures are known: those of the estimates, the service's CPU, both accept
/// queues, throttling, and the process.
pub const OPTIONAL_SERIES: usize = 7 + 6 + 6 + 3 + 6;

pub fn add_estimate(families: &mut Families, estimate: &Estimate) {
    let mut add = |name: &str, help: &'static str, figure: Option<Figure>| {
        families.number(&format!("estimated_{name}"), help, figure.map(|figure| figure.value));
    };
    add("workers", "How many requests the service works on at once.", estimate.workers);
    add("service_seconds", "Mean time for which a request holds one of them.", estimate.service_seconds);
    add("capacity_rps", "Most requests a second that the service can serve.", Some(estimate.capacity_rps));
    add("knee_rps", "Highest rate at which the objective is predicted to hold.", estimate.knee_rps);
    add(
        "utilization_ratio",
        "Offered rate, shed included, over capacity; may pass 1.",
        Some(estimate.utilization_ratio),
    );
    add("hidden_queue", "Mean number of requests that wait inside the service.", estimate.hidden_queue);
    families.number(
        "estimated_age_seconds",
        "Time since the estimate last had fresh evidence.",
        estimate.age_seconds,
    );
}

pub fn add_service_cpu(families: &mut Families, cpu: &ServiceCpu, load: Option<CpuLoad>) {
    for (name, help, value) in [
        ("service_cpu_seconds_total", "CPU time of the service's processes.", Some(cpu.seconds)),
        (
            "service_cpu_waiting_seconds_total",
            "Time for which their threads waited for a core.",
            cpu.waiting_seconds,
        ),
        (
            "service_cpu_throttled_seconds_total",
            "Time for which their CPU quota held them back.",
            cpu.throttled_seconds,
        ),
        (
            "service_cpu_cores",
            "The lower of their quota and the cores that they may run on.",
            Some(cpu.cores),
        ),
        (
            "service_resident_memory_bytes",
            "Their resident memory, added up.",
            Some(cpu.resident_bytes as f64),
        ),
        (
            "estimated_cpu_capacity_rps",
            "The cores that the service's threads can use, over its CPU time for each request.",
            load.and_then(|load| load.capacity_rps),
        ),
    ] {
        families.number(name, help, value);
    }
}

pub fn add_host(families: &mut Families, host: &Figures) {
    let mut add = |name: &str, help: &'static str, value: fn(AcceptQueue) -> Option<u64>| {
        let sides = [("proxy", host.proxy_queue), ("upstream", host.service_queue)].into_iter();
        families.numbers(
            name,
            help,
            sides.filter_map(|(side, queue)| Some((labels([("side", side)]), value(queue?)? as f64))),
        );
    };
    add("accept_queue", "Connections that wait in the kernel to be accepted.", |queue| Some(queue.waiting));
    add("accept_queue_limit", "The listener's backlog.", |queue| Some(queue.limit));
    add(
        "accept_drops_total",
        "Packets that the listener dropped, mostly SYNs when its queue was full.",
        |queue| queue.drops,
    );
    if let Some(cpu) = host.throttling {
        families.number(
            "cpu_periods_total",
            "Periods of the cgroup's CPU quota in which it ran.",
            cpu.periods as f64,
        );
        families.number(
            "cpu_throttled_periods_total",
            "Those in which it used up the quota.",
            cpu.throttled_periods as f64,
        );
        families.number(
            "cpu_throttled_seconds_total",
            "Time for which the quota held it back.",
            cpu.throttled_seconds,
        );
    }
    families.number(
        "process_max_fds",
        "Maximum number of open file descriptors.",
        host.descriptor_limit as f64,
    );
    host.process.inspect(|process| add_process(families, process));
}

fn add_process(families: &mut Families, process: &Process) {
    for (name, help, value) in [
        ("process_cpu_seconds_total", "User and system CPU time.", process.cpu_seconds),
        ("process_resident_memory_bytes", "Resident memory.", process.resident_bytes as f64),
        ("process_virtual_memory_bytes", "Virtual memory.", process.virtual_bytes as f64),
        ("process_threads", "Threads of the process.", process.threads as f64),
        ("process_start_time_seconds", "When the process started, in seconds since 1970.", process.started),
        ("process_open_fds", "Open file descriptors.", process.open_descriptors as f64),
    ] {
        families.number(name, help, value);
    }
}
