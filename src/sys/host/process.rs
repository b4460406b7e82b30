//! The standard `process_*` figures.

use anyhow::Result;

use crate::measure::host::Process;

pub fn read() -> Result<Process> {
    let own = procfs::process::Process::myself()?;
    let stat = own.stat()?;
    let ticks = procfs::ticks_per_second() as f64;
    Ok(Process {
        cpu_seconds: (stat.utime + stat.stime) as f64 / ticks,
        resident_bytes: stat.rss * procfs::page_size(),
        virtual_bytes: stat.vsize,
        threads: stat.num_threads.unsigned_abs(),
        started: procfs::boot_time_secs()? as f64 + stat.starttime as f64 / ticks,
        open_descriptors: own.fd_count()? as u64,
    })
}
