//! CPU throttling and the memory limit, from cgroup v1 or v2.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use procfs::ProcessCGroup;
use procfs::process::{MountInfo, Process};

use crate::measure::host::Throttling;

pub fn find_own() -> Option<PathBuf> {
    let own = Process::myself().ok()?;
    find(&own.cgroups().ok()?.0, &own.mountinfo().ok()?.0)
}

/// The lowest memory limit of our group and those above it.
pub fn memory_limit() -> Option<usize> {
    let own = Process::myself().ok()?;
    lowest_memory_limit(&folders("memory", &own.cgroups().ok()?.0, &own.mountinfo().ok()?.0)?)
}

fn lowest_memory_limit(folders: &[PathBuf]) -> Option<usize> {
    let files = folders
        .iter()
        .flat_map(|folder| ["memory.max", "memory.limit_in_bytes"].map(|name| folder.join(name)));
    let visible = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok());
    // Version 1 also names the limit of the groups above, which a container cannot see. Fargate sets only that one.
    let inherited = folders.iter().filter_map(|folder| {
        field(&fs::read_to_string(folder.join("memory.stat")).ok()?, "hierarchical_memory_limit")
    });
    let limits = visible.chain(inherited);
    // Version 2 says "max" where there is no limit, and version 1 gives a number close to 2^63.
    limits.filter(|limit| *limit < 1 << 60).min()?.try_into().ok()
}

/// The folders of our group for this controller and of those above it, the nearest first.
fn folders(controller: &str, groups: &[ProcessCGroup], mounts: &[MountInfo]) -> Option<Vec<PathBuf>> {
    let version_1 = groups.iter().find(|group| group.controllers.iter().any(|name| name == controller));
    let group = version_1.or_else(|| groups.iter().find(|group| group.hierarchy == 0))?;
    let mount = mounts.iter().find(|mount| match version_1 {
        Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
        None => mount.fs_type == "cgroup2",
    })?;
    let own = mount.mount_point.join(Path::new(&group.pathname).strip_prefix(&mount.root).ok()?);
    Some(
        own.ancestors()
            .take_while(|folder| folder.starts_with(&mount.mount_point))
            .map(Path::to_owned)
            .collect(),
    )
}

/// The `cpu.stat` of the nearest group with a quota, since a limit may be set on the pod or the slice.
fn find(groups: &[ProcessCGroup], mounts: &[MountInfo]) -> Option<PathBuf> {
    let folders = folders("cpu", groups, mounts)?;
    Some(folders.iter().find(|folder| quota_in(folder).is_some()).or(folders.first())?.join("cpu.stat"))
}

/// The lowest CPU quota that can be seen for this process, in cores, and the `cpu.stat` that goes with it.
pub fn quota_of(process: &Process) -> Option<(f64, PathBuf)> {
    // In another container, the process has its group mounted where we do not.
    let root = PathBuf::from(format!("/proc/{}/root", process.pid));
    let folders = folders("cpu", &process.cgroups().ok()?.0, &process.mountinfo().ok()?.0)?;
    lowest_quota(folders.iter().filter_map(|folder| Some(root.join(folder.strip_prefix("/").ok()?))))
}

fn lowest_quota(folders: impl Iterator<Item = PathBuf>) -> Option<(f64, PathBuf)> {
    folders
        .filter_map(|folder| Some((quota_in(&folder)?, folder.join("cpu.stat"))))
        .min_by(|a, b| a.0.total_cmp(&b.0))
}

/// Without a quota, version 2 says "max" and version 1 says -1.
fn quota_in(folder: &Path) -> Option<f64> {
    let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
    let text: String = files.iter().filter_map(|name| fs::read_to_string(folder.join(name)).ok()).collect();
    let mut micros = text.split_whitespace().map(|number| number.parse::<u64>().ok());
    Some(micros.next()?? as f64 / micros.next()?? as f64)
}

pub fn read(cpu_stat: Option<&Path>) -> Result<Throttling> {
    let text = fs::read_to_string(cpu_stat.context("no cgroup with a CPU controller is mounted")?)?;
    parse(&text).context("the cgroup has no CPU controller")
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

fn parse(text: &str) -> Option<Throttling> {
    let field = |name: &str| field(text, name);
    let version_1 = || field("throttled_time").map(|nanos| nanos as f64 / 1e9);
    Some(Throttling {
        periods: field("nr_periods")?,
        throttled_periods: field("nr_throttled")?,
        throttled_seconds: field("throttled_usec").map(|micros| micros as f64 / 1e6).or_else(version_1)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_are_read_from_the_nearest_group_with_a_quota() {
        for (hierarchy, kind, quota, unlimited, time) in [
            (3, "cgroup cgroup rw,cpu,cpuacct", "cpu.cfs_quota_us", "-1", "throttled_time 1500000000"),
            (0, "cgroup2 cgroup2 rw", "cpu.max", "max 100000", "throttled_usec 1500000"),
        ] {
            let root = tempfile::tempdir().unwrap();
            let pod = root.path().join("pod");
            let own = pod.join("own");
            fs::create_dir_all(&own).unwrap();
            fs::write(own.join(quota), unlimited).unwrap();
            if hierarchy == 0 {
                fs::write(pod.join(quota), "50000 100000\n").unwrap();
            } else {
                fs::write(pod.join(quota), "50000\n").unwrap();
                fs::write(pod.join("cpu.cfs_period_us"), "100000\n").unwrap();
            }
            assert_eq!(lowest_quota([own.clone()].into_iter()), None);
            assert_eq!(lowest_quota([own, pod.clone()].into_iter()), Some((0.5, pod.join("cpu.stat"))));
            fs::write(pod.join("cpu.stat"), format!("nr_periods 40\nnr_throttled 7\n{time}\n")).unwrap();
            let controllers = if hierarchy == 0 { vec![] } else { vec!["cpu".into(), "cpuacct".into()] };
            let group = ProcessCGroup { hierarchy, controllers, pathname: "/outer/pod/own".into() };
            let mount =
                MountInfo::from_line(&format!("37 36 0:33 /outer {} rw - {kind}", root.path().display()))
                    .unwrap();
            let found = read(find(&[group], &[mount]).as_deref()).unwrap();
            assert_eq!(found, Throttling { periods: 40, throttled_periods: 7, throttled_seconds: 1.5 });
        }
    }

    #[test]
    fn the_lowest_memory_limit_holds_and_no_limit_is_none() {
        for (name, unlimited) in [("memory.max", "max"), ("memory.limit_in_bytes", "9223372036854771712")] {
            let root = tempfile::tempdir().unwrap();
            let folders = [unlimited, "512", "256"].map(|limit| {
                let folder = root.path().join(limit);
                fs::create_dir(&folder).unwrap();
                fs::write(folder.join(name), format!("{limit}\n")).unwrap();
                folder
            });
            assert_eq!([&folders[..1], &folders].map(lowest_memory_limit), [None, Some(256)]);
            fs::write(folders[0].join("memory.stat"), "rss 1\nhierarchical_memory_limit 128\n").unwrap();
            assert_eq!(lowest_memory_limit(&folders[..1]), Some(128));
        }
    }

    #[test]
    fn a_group_without_the_controller_is_not_read_as_zero() {
        assert_eq!(parse("usage_usec 5\nuser_usec 3\nsystem_usec 2\n"), None);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn the_parser_never_panics(text in "((nr_periods|nr_throttled|throttled_usec|é) ?[0-9-]{0,22}\n?){0,5}") {
            assert!(parse(&text).is_none_or(|found| found.throttled_seconds >= 0.0));
        }
    }
}
