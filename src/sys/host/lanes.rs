//! How many cores the service's work could spread over.
//!
//! A *lane* is what can keep one core busy: a thread, or a whole process that has a global lock. Lanes that do the same
//! job can take work off each other, and a service is at its ceiling when all lanes of one job are busy.

use std::collections::{HashMap, HashSet};

use procfs::process::{MMapPath, Process};

/// A process that uses less than this share of what the busiest uses is a supervisor or a helper.
const WORKING: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    /// Only one thread runs at a time, as in CPython and CRuby.
    GlobalLock,
    /// The main thread runs the program, as in Node.js. Its helpers may have the same name.
    EventLoop,
    Threads,
}

impl Runtime {
    /// A server such as uWSGI has the interpreter as a library.
    pub fn of(process: &Process) -> Self {
        // Python starts this helper beside a server's workers, and it must not pass for one of them.
        if process.cmdline().is_ok_and(|words| words.iter().any(|word| word.contains("resource_tracker"))) {
            return Runtime::Threads;
        }
        let libraries = process.maps().into_iter().flatten().filter_map(|map| match map.pathname {
            MMapPath::Path(path) => Some(path),
            _ => None,
        });
        let mut files = process.exe().into_iter().chain(libraries);
        files.find_map(|path| Runtime::of_file(path.file_name()?.to_str()?)).unwrap_or(Runtime::Threads)
    }

    fn of_file(name: &str) -> Option<Self> {
        let name = name.strip_prefix("lib").unwrap_or(name);
        let name = name.split(".so").next().unwrap_or(name);
        // The build of CPython that has no lock ends in a `t`.
        match name.trim_end_matches(|each: char| each.is_ascii_digit() || matches!(each, '.' | '-')) {
            "python" | "pypy" | "ruby" => Some(Runtime::GlobalLock),
            "node" | "nodejs" | "deno" | "bun" => Some(Runtime::EventLoop),
            _ => None,
        }
    }
}

/// What one process has used since the last reading.
pub struct ProcessUse {
    pub parent: i32,
    pub runtime: Runtime,
    pub threads: Vec<ThreadUse>,
    /// This includes the threads that have ended, and is less exact than theirs.
    pub counted_seconds: f64,
}

pub struct ThreadUse {
    pub is_main: bool,
    pub name: String,
    pub seconds: f64,
}

impl ProcessUse {
    fn seconds(&self) -> f64 {
        self.threads.iter().map(|thread| thread.seconds).sum::<f64>().max(self.counted_seconds)
    }

    /// Each lane's job and seconds. The threads of a pool differ only by a number in their names.
    fn lanes(&self) -> Vec<(Option<String>, f64)> {
        let lane = |thread: &ThreadUse| {
            let is_loop = thread.is_main && self.runtime == Runtime::EventLoop;
            ((!is_loop).then(|| thread.name.replace(|each: char| each.is_ascii_digit(), "")), thread.seconds)
        };
        match self.runtime {
            Runtime::GlobalLock => vec![(None, self.seconds())],
            Runtime::EventLoop | Runtime::Threads => self.threads.iter().map(lane).collect(),
        }
    }
}

/// For how long each lane of the busiest job would have run, had they shared its work evenly.
pub fn busiest_lane_seconds(processes: &[ProcessUse]) -> f64 {
    let most = processes.iter().map(ProcessUse::seconds).fold(0.0, f64::max);
    let works = |process: &&ProcessUse| process.seconds() >= WORKING * most;
    // At a low load, one of a server's workers may get all requests.
    let supervisors: HashSet<i32> = processes.iter().filter(works).map(|process| process.parent).collect();
    let workers = processes.iter().filter(|process| works(process) || supervisors.contains(&process.parent));
    let mut jobs = HashMap::<Option<String>, (f64, f64)>::new();
    for (job, seconds) in workers.flat_map(ProcessUse::lanes) {
        let (sum, lanes) = jobs.entry(job).or_default();
        *sum += seconds;
        *lanes += 1.0;
    }
    jobs.values().map(|(seconds, lanes)| seconds / lanes).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(parent: i32, runtime: Runtime, threads: &[(&str, f64)]) -> ProcessUse {
        let threads = threads.iter().enumerate().map(|(index, (name, seconds))| ThreadUse {
            is_main: index == 0,
            name: name.to_string(),
            seconds: *seconds,
        });
        ProcessUse { parent, runtime, threads: threads.collect(), counted_seconds: 0.0 }
    }

    #[test]
    fn only_lanes_that_can_take_the_work_share_it() {
        let alone = |runtime, threads| busiest_lane_seconds(&[process(1, runtime, threads)]);
        assert_eq!(alone(Runtime::EventLoop, &[("node", 8.0), ("node", 1.0), ("node", 0.0)]), 8.0);
        assert_eq!(alone(Runtime::GlobalLock, &[("python", 0.0), ("python", 4.0), ("python", 4.0)]), 8.0);
        assert_eq!(
            alone(Runtime::Threads, &[("java", 0.0), ("exec-1", 8.0), ("exec-12", 0.0), ("GC", 1.0)]),
            4.0
        );
        let thread_for_each_request =
            ProcessUse { counted_seconds: 8.0, ..process(1, Runtime::GlobalLock, &[("python", 0.5)]) };
        assert_eq!(busiest_lane_seconds(&[thread_for_each_request]), 8.0);
        let worker = |parent, seconds| process(parent, Runtime::GlobalLock, &[("gunicorn", seconds)]);
        assert_eq!(busiest_lane_seconds(&[worker(1, 0.1), worker(2, 8.0), worker(2, 0.0)]), 4.0);
        assert_eq!(busiest_lane_seconds(&[worker(1, 8.0), worker(2, 0.0)]), 8.0);
    }

    #[test]
    fn a_runtime_is_known_by_its_program_or_its_library() {
        let of = Runtime::of_file;
        for name in ["python3.11", "libpython3.12.so.1.0", "libruby-3.1.so.3.1", "ruby"] {
            assert_eq!(of(name), Some(Runtime::GlobalLock), "{name}");
        }
        assert_eq!([of("node"), of("python3.14t"), of("libc.so.6")], [Some(Runtime::EventLoop), None, None]);
    }
}
