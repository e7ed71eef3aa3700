//! The process's memory and CPU time, where there is a `/proc`.

use std::fmt;
use std::fs::read_to_string;

use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

/// Linux reports CPU time in these units on every architecture that Kubernetes runs on.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn encode(out: &mut DescriptorEncoder) -> fmt::Result {
    if let Some(bytes) = resident_bytes() {
        let metric = out.encode_descriptor(
            "process_resident_memory_bytes",
            "Memory in use",
            None,
            MetricType::Gauge,
        )?;
        ConstGauge::new(bytes).encode(metric)?;
    }
    if let Some(seconds) = cpu_seconds() {
        let metric = out.encode_descriptor(
            "process_cpu_seconds",
            "CPU time used",
            None,
            MetricType::Counter,
        )?;
        ConstCounter::new(seconds).encode(metric)?;
    }
    Ok(())
}

fn resident_bytes() -> Option<i64> {
    let status = read_to_string("/proc/self/status").ok()?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<i64>().ok()? * 1024)
}

fn cpu_seconds() -> Option<f64> {
    let stat = read_to_string("/proc/self/stat").ok()?;
    // After the command's name, which may hold spaces, the 12th and 13th fields are user and system
    // time.
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>().ok()? / TICKS_PER_SECOND)
}
